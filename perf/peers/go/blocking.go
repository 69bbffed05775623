// The Go peer's foreign calls that really block, which are defined in ../README.md.
package main

// #cgo noescape usleep
// #cgo nocallback usleep
// #include <unistd.h>
import "C"

import (
	"sync/atomic"
	"time"
)

func blockFor(microseconds C.uint) workload {
	return func(threads, ops int) (float64, int) {
		return timed(ops, func() int {
			return forkJoin(threads, func(int) (count int) {
				// Go's own preemption signal cuts a call short now and then, and that one is made again.
				for count < ops/threads {
					if C.usleep(microseconds) == 0 {
						count++
					}
				}
				return count
			})
		})
	}
}

func lateBlocked(threads, ops int) (float64, int) {
	var over atomic.Bool
	callers := make(chan int)
	go func() {
		callers <- forkJoin(threads, func(int) int {
			for !over.Load() {
				C.usleep(1000)
			}
			return 0
		})
	}()
	samples, inFull := make([]time.Duration, ops), 0
	for j := range samples {
		start := time.Now()
		time.Sleep(time.Millisecond)
		if samples[j] = time.Since(start) - time.Millisecond; samples[j] >= 0 {
			inFull++
		}
	}
	over.Store(true)
	<-callers
	return percentiles(samples), inFull
}

func init() {
	workloads["block_50us"] = blockFor(50)
	workloads["block_5ms"] = blockFor(5000)
	workloads["late_blocked"] = lateBlocked
}
