// This backend takes normalized stacks at /samples, and gives their sum at /profile, for pprof.
// It needs no cgo. Its indexes come from the store, and from the servers in SYMIDX_URLS.
//
// usage: backend [ADDRESS]
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/google/pprof/profile"
	"github.com/ianlancetaylor/demangle"

	"symidx/backend"
)

const maxRequestSize = 64 << 20

type server struct {
	backend *backend.Backend
	lock    sync.Mutex
	sum     *profile.Profile
}

func newProfile() *profile.Profile {
	cpu := &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}
	return &profile.Profile{SampleType: []*profile.ValueType{cpu}, PeriodType: cpu}
}

// addLocation leaves it to profile.Merge to find the functions, mappings and locations that are equal.
func addLocation(to *profile.Profile, offset backend.FileOffset, frame backend.Frame) *profile.Location {
	mapping := &profile.Mapping{ID: uint64(len(to.Mapping) + 1), File: frame.Module, BuildID: offset.BuildID}
	mapping.HasFunctions, mapping.HasFilenames, mapping.HasLineNumbers, mapping.HasInlineFrames = true, true, true, true
	location := &profile.Location{ID: uint64(len(to.Location) + 1), Mapping: mapping, Address: offset.Offset}
	if frame.Reason != "" {
		frame.Name = fmt.Sprintf("[%s]", frame.Reason)
	}
	for _, call := range append(frame.Inlined, frame.Call) {
		function := &profile.Function{
			ID: uint64(len(to.Function) + 1), Name: call.Name, SystemName: call.MangledName,
			Filename: call.File, StartLine: int64(call.StartLine),
		}
		to.Function = append(to.Function, function)
		location.Line = append(location.Line, profile.Line{Function: function, Line: int64(call.Line)})
	}
	to.Mapping, to.Location = append(to.Mapping, mapping), append(to.Location, location)
	return location
}

func (s *server) addSamples(writer http.ResponseWriter, request *http.Request) {
	var samples []struct {
		Stack       []backend.FileOffset
		Nanoseconds int64
	}
	if err := json.NewDecoder(http.MaxBytesReader(writer, request.Body, maxRequestSize)).Decode(&samples); err != nil {
		http.Error(writer, err.Error(), http.StatusBadRequest)
		return
	}
	batch := newProfile()
	for _, sample := range samples {
		frames, err := s.backend.Symbolize(request.Context(), sample.Stack)
		if err != nil {
			http.Error(writer, err.Error(), http.StatusServiceUnavailable)
			return
		}
		added := &profile.Sample{Value: []int64{sample.Nanoseconds}}
		for i, frame := range frames {
			if frame.Reason != "context_marker" {
				added.Location = append(added.Location, addLocation(batch, sample.Stack[i], frame))
			}
		}
		batch.Sample = append(batch.Sample, added)
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	sum, err := profile.Merge([]*profile.Profile{s.sum, batch})
	if err != nil {
		http.Error(writer, err.Error(), http.StatusInternalServerError)
		return
	}
	s.sum = sum
}

func (s *server) writeProfile(writer http.ResponseWriter, _ *http.Request) {
	s.lock.Lock()
	sum := s.sum.Copy()
	s.lock.Unlock()
	if err := sum.Write(writer); err != nil {
		log.Print(err)
	}
}

func main() {
	log.SetFlags(0)
	address := "127.0.0.1:8040"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	symbolizer, err := backend.New(backend.Options{
		Demangle: func(name string) string { return demangle.Filter(name) },
	})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	s := &server{backend: symbolizer, sum: newProfile()}
	http.HandleFunc("/samples", s.addSamples)
	http.HandleFunc("/profile", s.writeProfile)
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
