// Spawning, joining, yielding, sleeping and cancelling.

package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func spawnJoin() float64 {
	const n = 20_000
	var wg sync.WaitGroup
	sum, start := 0, time.Now()
	for i := range n {
		wg.Add(1)
		go func() {
			sum += i
			wg.Done()
		}()
		wg.Wait()
	}
	check(sum, sumBelow(n))
	return nsPer(start, n)
}

func spawnMany() float64 {
	const n = 100_000
	start := time.Now()
	check(forkJoin(n, func(i int) int { return i }), sumBelow(n))
	return nsPer(start, n)
}

func yield(threads, each int) float64 {
	start := time.Now()
	check(forkJoin(threads, func(int) (count int) {
		for ; count < each; count++ {
			runtime.Gosched()
		}
		return count
	}), threads*each)
	return nsPer(start, threads*each)
}

func skynet(leaves int) float64 {
	start := time.Now()
	check(subtree(0, leaves), sumBelow(leaves))
	return ms(start)
}

func subtree(first, size int) int {
	if size == 1 {
		return first
	}
	return forkJoin(10, func(i int) int { return subtree(first+i*(size/10), size/10) })
}

func sleep(n int) float64 {
	start := time.Now()
	check(forkJoin(n, func(int) int { time.Sleep(time.Second); return 1 }), n)
	return ms(start)
}

func fanOut(scopes, children int) float64 {
	start := time.Now()
	for range scopes {
		check(forkJoin(children, func(i int) int { return i }), sumBelow(children))
	}
	return nsPer(start, scopes*children)
}

func cancel(scopes, children int) float64 {
	start := time.Now()
	for range scopes {
		var started atomic.Int64
		scope, fail := context.WithCancel(context.Background())
		check(forkJoin(children, func(int) int {
			if started.Add(1) == int64(children) {
				fail()
				return 0
			}
			<-scope.Done()
			return 1
		}), children-1)
		fail()
	}
	return nsPer(start, scopes*children)
}
