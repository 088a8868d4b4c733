// Crowds of parked goroutines.

package main

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const hopsPerSample, frameWords, framesPerKiB = 20_000, 26, 4

//go:noinline
func descend(frames int, bottom func() int) (result int) {
	var frame [frameWords]int
	frame[frames%frameWords] = frames
	if frames == 1 {
		result = bottom()
	} else {
		result = descend(frames-1, bottom)
	}
	check(frame[frames%frameWords], frames)
	return result
}

// A goroutine parks on a channel of its own.
func relay(kib, n int) {
	var arrived, done sync.WaitGroup
	var visits atomic.Int64
	bells, hops := make([]chan struct{}, n+1), 0
	for i := range bells {
		bells[i] = make(chan struct{}, 1)
	}
	arrived.Add(n)
	for me := range n {
		done.Go(func() {
			visits.Add(int64(descend(kib*framesPerKiB, func() (visits int) {
				arrived.Done()
				for range bells[me] {
					visits++
					hops++
					next := pick(hops, n-1)
					if hops%hopsPerSample == 0 {
						next = n
					} else if next >= me {
						next++
					}
					bells[next] <- struct{}{}
				}
				return visits
			})))
		})
	}
	arrived.Wait()
	samples := repeat(func() float64 {
		start := time.Now()
		bells[0] <- struct{}{}
		<-bells[n]
		return nsPer(start, hopsPerSample)
	})
	for _, bell := range bells {
		close(bell)
	}
	done.Wait()
	check(int(visits.Load()), samples*hopsPerSample)
}

func parkedBytes(n int) float64 {
	var arrived atomic.Int64
	var latch, done sync.WaitGroup
	latch.Add(1)
	done.Add(n)
	before := memFree()
	for range n {
		go func() {
			arrived.Add(1)
			latch.Wait()
			done.Done()
		}()
	}
	for settled := false; !settled; time.Sleep(100 * time.Millisecond) {
		settled = arrived.Load() == int64(n)
	}
	grown := before - memFree()
	latch.Done()
	done.Wait()
	return float64(grown) / float64(n)
}

// memFree is MemFree plus the pages on per-CPU free lists, which MemFree leaves out.
func memFree() (bytes int) {
	words := strings.Fields(string(must(os.ReadFile("/proc/zoneinfo"))))
	for i, word := range words {
		if word == "nr_free_pages" || word == "count:" {
			bytes += 4096 * must(strconv.Atoi(words[i+1]))
		}
	}
	return bytes
}
