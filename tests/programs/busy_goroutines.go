// Works in goroutines, in the vDSO and in the collector.
package main

import (
	"sync"
	"time"
)

var kept [][]byte

//go:noinline
func leaf(n int) int {
	for i := 0; i < 2000; i++ {
		n = n*31 + i
	}
	return n
}

//go:noinline
func middle(done *sync.WaitGroup) {
	for i := 0; i < 100000; i++ {
		leaf(time.Now().Nanosecond())
	}
	done.Done()
}

func main() {
	var done sync.WaitGroup
	done.Add(2)
	go middle(&done)
	go middle(&done)
	for i := 0; i < 200000; i++ {
		kept = append(kept[:len(kept)%1000], make([]byte, 500))
	}
	done.Wait()
}
