// Goroutines that only preemption by signal can stop for the collector, and a caught fault.
package main

import (
	"fmt"
	"runtime"
	"time"
)

var sink uint64

//go:noinline
func spin() {
	for {
		sink++
	}
}

func main() {
	go spin()
	for i := 0; i < 5; i++ {
		time.Sleep(20 * time.Millisecond)
		runtime.GC()
	}
	defer func() {
		if recover() != nil {
			fmt.Println("ok")
		}
	}()
	var nothing *int
	*nothing = 1
}
