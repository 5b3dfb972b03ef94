// Built together with preempted.go, this makes a dynamically linked cgo program.
package main

/*
#include "common.h"
__attribute__((noinline)) void hot_work(void) { crunch_quietly(80000); }
*/
import "C"

func init() {
	C.hot_work()
}
