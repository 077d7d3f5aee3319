// For each line "PID FILE" of standard input, symbolizes that file of addresses and prints the seconds that it took.
// Any other line closes the symbolizer.
//
// usage: stacks BATCH
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"symidx"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func firstByte(text string) int {
	if text == "" {
		return 0
	}
	return int(text[0])
}

func read(call *symidx.Call) int {
	return firstByte(call.Name) + firstByte(call.File) + call.Line
}

func main() {
	batch, symbolizer := must(strconv.Atoi(os.Args[1])), must(symidx.New(symidx.Options{}))
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		process, path, ok := strings.Cut(requests.Text(), " ")
		if !ok {
			fmt.Println(symbolizer.Close())
			continue
		}
		pid, bytes := must(strconv.Atoi(process)), must(os.ReadFile(path))
		addresses := make([]uint64, len(bytes)/8)
		for i := range addresses {
			addresses[i] = binary.LittleEndian.Uint64(bytes[8*i:])
		}
		checksum, start := 0, time.Now()
		for rest := addresses; len(rest) > 0; {
			stack := rest
			if len(stack) > batch {
				stack = stack[:batch]
			}
			rest = rest[len(stack):]
			frames := must(symbolizer.SymbolizeProcessAs(uint32(pid), stack, symidx.Instruction))
			for i := range frames {
				for depth := range frames[i].Inlined {
					checksum += read(&frames[i].Inlined[depth])
				}
				checksum += read(&frames[i].Call)
			}
		}
		fmt.Println(time.Since(start).Seconds(), checksum)
	}
}
