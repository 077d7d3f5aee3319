package main

/*
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

// Samples whatever this thread starts, while that runs on one CPU. cgo cannot set bit fields.
static int open_event(int cpu, __u64 period, int exclude_kernel) {
	struct perf_event_attr event = {
		.size = sizeof event, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period, .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN,
		.disabled = 1, .inherit = 1, .enable_on_exec = 1, .exclude_kernel = exclude_kernel,
	};
	return syscall(SYS_perf_event_open, &event, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const ringSize = 256 << 10

// ring is the buffer into which the kernel writes one CPU's samples.
type ring struct {
	control *C.struct_perf_event_mmap_page
	words   []uint64
}

func openRings(period time.Duration) ([]ring, error) {
	var rings []ring
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	for cpu := range cpus {
		event, err := C.open_event(C.int(cpu), C.__u64(period), 0)
		if event < 0 && errors.Is(err, syscall.EACCES) {
			event, err = C.open_event(C.int(cpu), C.__u64(period), 1)
		}
		if event < 0 && errors.Is(err, syscall.ENODEV) {
			continue
		}
		if event < 0 {
			return nil, fmt.Errorf("perf_event_open: %w", err)
		}
		memory, err := syscall.Mmap(int(event), 0, os.Getpagesize()+ringSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		if err != nil {
			return nil, fmt.Errorf("mapping perf's buffer: %w", err)
		}
		words := unsafe.Slice((*uint64)(unsafe.Pointer(&memory[os.Getpagesize()])), ringSize/8)
		rings = append(rings, ring{(*C.struct_perf_event_mmap_page)(unsafe.Pointer(&memory[0])), words})
	}
	return rings, nil
}

// read calls visit with each new sample's process and call chain.
func (r ring) read(visit func(pid uint32, chain []uint64)) {
	head, tail := atomic.LoadUint64((*uint64)(&r.control.data_head)), uint64(r.control.data_tail)
	for tail < head {
		word := func(position uint64) unsafe.Pointer { return unsafe.Pointer(&r.words[(tail/8+position)%(ringSize/8)]) }
		header := (*C.struct_perf_event_header)(word(0))
		if header._type == C.PERF_RECORD_SAMPLE {
			chain := make([]uint64, *(*uint64)(word(2)))
			for i := range chain {
				chain[i] = *(*uint64)(word(3 + uint64(i)))
			}
			visit(*(*uint32)(word(1)), chain)
		}
		tail += uint64(header.size)
	}
	atomic.StoreUint64((*uint64)(&r.control.data_tail), tail)
}
