// Goroutines that allocate or compute.

package main

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const batchesInFlight, liveBlocks, smallest, doublings = 16, 10_000, 16, 11
const leaves, rounds, sumOfLeaves, nap = 2048, 10_000, 4_345_828_798_497, time.Millisecond

func allocRemote(batches, each int) float64 {
	queue, sum, start := make(chan []*[8]int, batchesInFlight), 0, time.Now()
	go func() {
		for range batches {
			batch := make([]*[8]int, each)
			for n := range batch {
				batch[n] = &[8]int{n, n, n, n, n, n, n, n}
			}
			queue <- batch
		}
		close(queue)
	}()
	for batch := range queue {
		for _, block := range batch {
			sum += block[7]
		}
	}
	check(sum, batches*sumBelow(each))
	return nsPer(start, batches*each)
}

func allocMixed(threads, each int) {
	tables, round := make([][liveBlocks][]byte, threads), 1
	for i := range tables {
		for slot := range liveBlocks {
			tables[i][slot] = block(slot, slot)
		}
	}
	repeat(func() float64 {
		start := time.Now()
		forkJoin(threads, func(i int) int {
			for seed := (round + i) * each; seed < (round+i+1)*each; seed++ {
				slot := pick(^seed, liveBlocks)
				if tables[i][slot][0] != byte(slot) {
					panic("a block was overwritten")
				}
				tables[i][slot] = block(slot, seed)
			}
			return 0
		})
		round += threads
		return nsPer(start, threads*each)
	})
}

func block(slot, seed int) []byte {
	random := scramble(seed)
	least := smallest << bits.TrailingZeros(uint(random|1<<doublings))
	return append(make([]byte, 0, least+random>>(doublings+1)&(least-1)), byte(slot))
}

//go:noinline
func leaf(value int) int {
	for round := range rounds {
		value = scramble(value + round)
	}
	return value
}

func tree() float64 {
	start := time.Now()
	check(lopsided(0, leaves), sumOfLeaves)
	return ms(start)
}

func lopsided(first, size int) int {
	if size == 1 {
		return leaf(first)
	}
	given, child := 1+pick(first+size, size/4), make(chan int, 1)
	go func() { child <- lopsided(first, given) }()
	return lopsided(first+given, size-given) + <-child
}

// Go preempts only every 10 ms. With a processor for each hog, Linux does it, and wakes the sleeper sooner.
func lateness(hogs, naps int) float64 {
	var done atomic.Bool
	var running sync.WaitGroup
	runtime.GOMAXPROCS(hogs + 1)
	for range hogs {
		running.Go(func() {
			for !done.Load() {
				leaf(0)
			}
		})
	}
	late := make([]time.Duration, naps)
	for i := range late {
		start := time.Now()
		time.Sleep(nap)
		late[i] = time.Since(start) - nap
	}
	done.Store(true)
	running.Wait()
	slices.Sort(late)
	return float64(late[naps*99/100-1]) / 1e3
}
