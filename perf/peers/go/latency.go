// The Go peer's latency and scaling workloads, which are defined in ../README.md.
package main

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// The 99th percentile of a latency workload, whose value is the median.
var p99 float64

func percentiles(samples []time.Duration) float64 {
	slices.Sort(samples)
	p99 = float64(samples[len(samples)*99/100])
	return float64(samples[len(samples)/2])
}

// compute10us returns value, after about 10 µs of arithmetic.
func compute10us(value int) int {
	x := uint64(value) + 1
	for range 7000 {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	if x == 0 {
		return value + 1
	}
	return value
}

func compute(threads, ops int) (float64, int) {
	return timed(ops, func() (sum int) {
		for b := range ops / threads {
			sum += forkJoin(threads, func(i int) int { return compute10us(b*threads + i) })
		}
		return sum
	})
}

func timeWakes(ops, background, busyTurns int) (float64, int) {
	var over atomic.Bool
	mailbox, reply := make(chan time.Duration, 1), make(chan int, 1)
	samples, epoch := make([]time.Duration, ops), time.Now()
	received := forkJoin(2+background, func(i int) (count int) {
		switch i {
		case 0:
			for ; count < ops; count++ {
				sent := <-mailbox
				samples[count] = time.Since(epoch) - sent
				reply <- 0
			}
		case 1:
			for range ops {
				time.Sleep(200 * time.Microsecond)
				mailbox <- time.Since(epoch)
				for range busyTurns {
					count = compute10us(count)
				}
				<-reply
			}
			over.Store(true)
		default:
			for ; !over.Load(); count = compute10us(count) {
				runtime.Gosched()
			}
		}
		return count
	})
	return percentiles(samples), received
}

func wakeIdle(_, ops int) (float64, int)       { return timeWakes(ops, 0, 0) }
func wakeBusy(threads, ops int) (float64, int) { return timeWakes(ops, threads, 0) }
func stranded(_, ops int) (float64, int)       { return timeWakes(ops, 0, 100) }

func late(_, ops int) (float64, int) {
	const nap = 100 * time.Microsecond
	samples, notEarly := make([]time.Duration, ops), 0
	for j := range samples {
		start := time.Now()
		time.Sleep(nap)
		if samples[j] = time.Since(start) - nap; samples[j] >= 0 {
			notEarly++
		}
	}
	return percentiles(samples), notEarly
}
