package main

import (
	"fmt"
	"os"
)

var sink int

func leaf(x int) {
	sink += x * 7
}

func middle(x int) {
	leaf(x + sink)
}

//go:noinline
func outer(x int) {
	middle(x)
}

func main() {
	outer(len(os.Args))
	fmt.Println(sink)
}
