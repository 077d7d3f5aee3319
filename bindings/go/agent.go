package symidx

// #include <symidx.h>
import "C"

import (
	"time"
	"unsafe"
)

// ServeAsChild builds an index and exits, if a Symbolizer started this process as its child. Otherwise it does nothing.
// With this as the first call in main, an agent can name itself as its Budget's ChildProgram.
func ServeAsChild() {
	C.symidx_serve_as_child()
}

// WithTimeout gives the same Symbolizer, but that each call waits at most this long for indexes to be built or
// fetched. The work goes on in the background. Until it is done, an address gets its name if that is known by
// then, and otherwise ReasonPending. The result is cheap, and needs no Close.
func (s *Symbolizer) WithTimeout(timeout time.Duration) *Symbolizer {
	return &Symbolizer{base: s.root(), timeLeft: func() time.Duration { return timeout }}
}

// WithDeadline is WithTimeout with one moment at which all calls stop waiting, such as a context's.
func (s *Symbolizer) WithDeadline(deadline time.Time) *Symbolizer {
	return &Symbolizer{base: s.root(), timeLeft: func() time.Duration { return time.Until(deadline) }}
}

// ForgetProcess drops what is remembered of a process, as an agent may when it exits. Answers are right without this.
func (s *Symbolizer) ForgetProcess(pid uint32) error {
	return s.use(func(handle *C.symidx_symbolizer) error {
		return failure(C.symidx_forget_process(handle, C.uint32_t(pid)), nil)
	})
}

// WaitForBackground returns once the indexes that have been asked for so far are made.
func (s *Symbolizer) WaitForBackground() error {
	return s.use(func(handle *C.symidx_symbolizer) error { return failure(C.symidx_wait_for_background(handle), nil) })
}

// Counters says what a Symbolizer has done, and what it holds. The counts of events only ever rise.
type Counters struct {
	// Hits counts the answers that had a name.
	Hits uint64
	// Misses counts the others, for every reason that there is.
	Misses map[Reason]uint64
	// Builds and FailedBuilds count the files that were indexed, and those that could not be.
	Builds, FailedBuilds uint64
	// OverBudget counts the times that a file got only its symbols, for the Budget or because its child failed.
	OverBudget uint64
	// Fetches, FailedFetches and FetchedBytes count downloads. "Not found" is no failure.
	Fetches, FailedFetches, FetchedBytes uint64
	// MapsReads counts the times that a process's whole list of mappings was read.
	MapsReads uint64
	// MappedBytes is the size of the open modules' indexes, now.
	MappedBytes uint64
	// These are how many there are now.
	OpenModules, PendingModules, Processes, KeptFiles uint64
	// NameBytes is the size of the caches of names now, and NameEvictions counts the times that some were forgotten.
	NameBytes, NameEvictions uint64
	// BuildingBytes is how much of the MemoryBudget is set aside for builds and partial reads, now.
	BuildingBytes uint64
}

// Counters reads the counters.
func (s *Symbolizer) Counters() (counters Counters, err error) {
	err = s.use(func(handle *C.symidx_symbolizer) error {
		var all *C.symidx_counters
		if err := failure(C.symidx_get_counters(handle, &all), nil); err != nil {
			return err
		}
		defer C.symidx_counters_free(all)
		nameBytes, nameEvictions := s.root().strings.counters()
		counters = Counters{
			Hits:           uint64(all.hits),
			Misses:         map[Reason]uint64{},
			Builds:         uint64(all.builds),
			FailedBuilds:   uint64(all.failed_builds),
			OverBudget:     uint64(all.over_budget),
			Fetches:        uint64(all.fetches),
			FailedFetches:  uint64(all.failed_fetches),
			FetchedBytes:   uint64(all.fetched_bytes),
			MapsReads:      uint64(all.maps_reads),
			MappedBytes:    uint64(all.mapped_bytes),
			OpenModules:    uint64(all.open_modules),
			PendingModules: uint64(all.pending_modules),
			Processes:      uint64(all.processes),
			KeptFiles:      uint64(all.kept_files),
			NameBytes:      uint64(all.name_bytes) + nameBytes,
			NameEvictions:  uint64(all.name_evictions) + nameEvictions,
			BuildingBytes:  uint64(all.building_bytes),
		}
		misses := unsafe.Slice(all.misses, all.reason_count)
		for i, reason := range unsafe.Slice(all.reasons, all.reason_count) {
			counters.Misses[Reason(C.GoString(reason))] = uint64(misses[i])
		}
		return nil
	})
	return counters, err
}

// Snapshot records where the running kernel and its modules are loaded, for OpenOptions.Snapshot.
// It reveals the KASLR slide.
func (s *Symbolizer) Snapshot() (snapshot []byte, err error) {
	err = s.use(func(handle *C.symidx_symbolizer) error {
		var json, message *C.char
		status := C.symidx_snapshot(handle, &json, &message)
		if status == C.SYMIDX_OK {
			snapshot = []byte(C.GoString(json))
			C.symidx_string_free(json)
		}
		return failure(status, message)
	})
	return snapshot, err
}
