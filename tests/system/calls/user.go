// It takes a build ID and a stack of link-time addresses, and prints the frames of the bindings and then of the backend.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"symidx"
	"symidx/backend"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	var offsets []symidx.FileOffset
	var plain []backend.FileOffset
	for _, word := range os.Args[2:] {
		address := must(strconv.ParseUint(word, 0, 64))
		offsets = append(offsets, symidx.FileOffset{BuildID: os.Args[1], LinkAddress: address})
		plain = append(plain, backend.FileOffset{BuildID: os.Args[1], LinkAddress: address})
	}
	for _, frame := range symidx.Flatten(must(must(symidx.New(symidx.Options{})).SymbolizeOffsets(offsets))) {
		if !frame.IsInlined {
			fmt.Printf("%s%s:%d\n", map[bool]string{true: "tail "}[frame.IsTailCall], frame.Name, frame.Line)
		}
	}
	for _, frame := range must(must(backend.New(backend.Options{})).Symbolize(context.Background(), plain)) {
		fmt.Printf("%s:%d\n", frame.Name, frame.Line)
	}
}
