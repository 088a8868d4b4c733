package main

import (
	"math/rand/v2"
	"syscall"
	"time"
)

const blockSize = 4096

// diskRead returns wall ns per read of a random block of the first disk, past the page cache.
func diskRead(threads, each int) float64 {
	disk := must(syscall.Open("/dev/vda", syscall.O_RDONLY|syscall.O_DIRECT, 0))
	defer syscall.Close(disk)
	blocks := must(syscall.Seek(disk, 0, 2)) / blockSize
	// O_DIRECT needs aligned buffers.
	flags := syscall.MAP_ANON | syscall.MAP_PRIVATE | syscall.MAP_POPULATE
	buffers := must(syscall.Mmap(-1, 0, threads*blockSize, syscall.PROT_READ|syscall.PROT_WRITE, flags))
	defer syscall.Munmap(buffers)
	start := time.Now()
	check(forkJoin(threads, func(i int) (bytes int) {
		for range each {
			bytes += must(syscall.Pread(disk, buffers[i*blockSize:][:blockSize], rand.Int64N(blocks)*blockSize))
		}
		return bytes
	}), threads*each*blockSize)
	return nsPer(start, threads*each)
}
