// A method, an inlined function, a closure, and a name that looks like a clone's.
package main

import "os"

type walker struct{ sum int }

func mix(sum, value int) int { return sum*31 ^ value }

//go:noinline
func (w *walker) step(value int) { w.sum = mix(w.sum, value) + 1 }

//go:noinline
func cold(visit func(int)) { visit(len(os.Args)) }

func main() {
	w := &walker{}
	cold(func(value int) { w.step(value) })
	println(w.sum)
}
