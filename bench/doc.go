//go:build machines

// Command bench measures skein's speed targets, each as a ratio to a baseline from
// the same run. Run it through `make bench`; docs/benchmarks.md gives the method.
package main
