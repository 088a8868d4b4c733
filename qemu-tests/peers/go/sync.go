// Channels and locks.

package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const queueCapacity, opsPerWrite, permits, patience = 128, 100, 10, 100 * time.Millisecond

// ring returns ns per hop. The caller is one of the n members; lap 0 is untimed.
func ring(n, laps int) float64 {
	var wg sync.WaitGroup
	first := make(chan int, 1)
	last := first
	for range n - 1 {
		in, out := last, make(chan int, 1)
		wg.Go(func() {
			for range laps + 1 {
				out <- <-in + 1
			}
		})
		last = out
	}
	first <- 0
	<-last
	token, start := 0, time.Now()
	for range laps {
		first <- token + 1
		token = <-last
	}
	result := nsPer(start, n*laps)
	wg.Wait()
	check(token, n*laps)
	return result
}

func mutex() float64 {
	const threads, each = 1000, 1000
	var lock sync.Mutex
	count, start := 0, time.Now()
	forkJoin(threads, func(int) int {
		for range each {
			lock.Lock()
			count++
			lock.Unlock()
		}
		return 0
	})
	check(count, threads*each)
	return nsPer(start, threads*each)
}

func mpmc(pairs, each int) float64 {
	queue, start := make(chan int, queueCapacity), time.Now()
	check(forkJoin(2*pairs, func(i int) (sum int) {
		for n := range each {
			if i%2 == 0 {
				queue <- n
			} else {
				sum += <-queue
			}
		}
		return sum
	}), pairs*sumBelow(each))
	return nsPer(start, pairs*each)
}

func rwlock(threads, each int) float64 {
	var lock sync.RWMutex
	var counts [2]int
	start := time.Now()
	forkJoin(threads, func(int) int {
		for range each / opsPerWrite {
			lock.Lock()
			counts[0]++
			counts[1]++
			lock.Unlock()
			for range opsPerWrite - 1 {
				lock.RLock()
				if counts[0] != counts[1] {
					panic("a reader met a writer")
				}
				lock.RUnlock()
			}
		}
		return 0
	})
	check(counts[0], threads*each/opsPerWrite)
	return nsPer(start, threads*each)
}

func semaphore(threads, each int) float64 {
	var inside atomic.Int64
	taken, start := make(chan struct{}, permits), time.Now()
	forkJoin(threads, func(int) int {
		for range each {
			taken <- struct{}{}
			if inside.Add(1) > permits {
				panic("too many holders")
			}
			runtime.Gosched()
			inside.Add(-1)
			<-taken
		}
		return 0
	})
	return nsPer(start, threads*each)
}

// Each client reuses one timer.
func timeouts(clients, each int) float64 {
	start := time.Now()
	check(forkJoin(clients, func(int) (sum int) {
		requests, replies, timer := make(chan int, 1), make(chan int, 1), time.NewTimer(patience)
		defer timer.Stop()
		go func() {
			for range each {
				replies <- <-requests
			}
		}()
		for n := range each {
			requests <- n
			for answered := false; !answered; {
				timer.Reset(patience)
				select {
				case reply := <-replies:
					sum, answered = sum+reply, true
				case <-timer.C:
				}
			}
		}
		return sum
	}), clients*sumBelow(each))
	return nsPer(start, clients*each)
}
