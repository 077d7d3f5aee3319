// This program prints its own stack.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"

	"symidx"
)

func main() {
	symbolizer, err := symidx.New(symidx.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer symbolizer.Close()

	callers := make([]uintptr, 64)
	var addresses []uint64
	for _, caller := range callers[:runtime.Callers(1, callers)] {
		addresses = append(addresses, uint64(caller))
	}
	frames, err := symbolizer.SymbolizeProcessAs(uint32(os.Getpid()), addresses, symidx.Return)
	if err != nil {
		log.Fatal(err)
	}
	for _, frame := range symidx.Flatten(frames) {
		fmt.Printf("%s %s:%d\n", frame.Name, frame.File, frame.Line)
	}
}
