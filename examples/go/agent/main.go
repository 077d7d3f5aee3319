// This agent runs a command, samples it and all that it starts, and sends the stacks to a backend.
// It needs no index and no debug info.
//
// usage: agent BACKEND_URL COMMAND [ARGUMENT]...
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"

	"symidx"
)

const (
	period = time.Millisecond
	// A process's addresses can be normalized only while it lives.
	readInterval = 10 * time.Millisecond
	batchSize    = 1000
)

type sample struct {
	Stack       []symidx.FileOffset
	Nanoseconds int64
}

func send(backend string, samples []sample) error {
	body, err := json.Marshal(samples)
	if err != nil {
		return err
	}
	response, err := http.Post(backend+"/samples", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", backend, response.Status)
	}
	return nil
}

func run(backend string, command *exec.Cmd) error {
	symbolizer, err := symidx.New(symidx.Options{})
	if err != nil {
		return err
	}
	defer symbolizer.Close()

	// The first kernel address has kallsyms read, which takes longer than some processes live.
	if _, err := symbolizer.NormalizeKernel([]uint64{1 << 63}, symidx.Stack); err != nil {
		return err
	}

	// The command inherits the events of the thread that starts it.
	runtime.LockOSThread()
	rings, err := openRings(period)
	if err != nil {
		return err
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()

	// Sending may wait for the backend's downloads, which reading must not.
	batches, sent := make(chan []sample, 256), make(chan error)
	go func() {
		var err error
		for batch := range batches {
			if err == nil {
				err = send(backend, batch)
			}
		}
		sent <- err
	}()

	var batch []sample
	for isRunning := true; isRunning; {
		select {
		case err = <-ended:
			isRunning = false
		case <-time.After(readInterval):
		}
		for _, ring := range rings {
			ring.read(func(pid uint32, chain []uint64) {
				// The chain has the kernel's part, the process's, and the markers between them.
				if stack, err := symbolizer.Normalize(pid, chain, symidx.Stack); err == nil {
					batch = append(batch, sample{stack, period.Nanoseconds()})
				}
			})
		}
		if len(batch) >= batchSize || !isRunning {
			batches <- batch
			batch = nil
		}
	}
	close(batches)
	if sending := <-sent; sending != nil {
		return sending
	}
	return err
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: agent BACKEND_URL COMMAND [ARGUMENT]...")
	}
	if err := run(os.Args[1], exec.Command(os.Args[2], os.Args[3:]...)); err != nil {
		log.Fatal("agent: ", err)
	}
}
