// Writes Go's own CPU, heap and goroutine profiles into the folder that its argument names.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
)

var kept [][]byte
var sum uint64

func mix(value uint64) uint64 { return value*6364136223846793005 + value>>7 }

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano()
}

//go:noinline
func spin(context.Context) {
	for start := cpuNanoseconds(); cpuNanoseconds()-start < 200e6; {
		for i := 0; i < 1000000; i++ {
			sum = mix(sum + 1)
		}
	}
}

//go:noinline
func allocate() {
	for i := 0; i < 100; i++ {
		kept[i%len(kept)] = make([]byte, 4096)
	}
}

func create(name string) *os.File {
	file, err := os.Create(os.Args[1] + "/" + name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	pprof.StartCPUProfile(create("cpu"))
	pprof.Do(context.Background(), pprof.Labels("job", "spin"), spin)
	pprof.StopCPUProfile()

	debug.SetGCPercent(-1) // A collection under way would allocate in the name of allocate.
	runtime.MemProfileRate = 1
	kept = make([][]byte, 10)
	kept[0] = make([]byte, 8<<20) // Uses up the distance to the next sample at the old rate.
	allocate()
	runtime.GC()
	runtime.GC()
	for _, name := range []string{"heap", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
