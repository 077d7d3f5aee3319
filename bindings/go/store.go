package symidx

// #include <symidx.h>
import "C"

import (
	"errors"
	"time"
)

// GCPolicy says what else is to be removed from a store. Zero sets no limit.
type GCPolicy struct {
	// MaxAge removes the indexes that have not been used for this long.
	MaxAge time.Duration
	// MaxSize removes indexes until the rest fit: first those that lookups made, and the least recently used first.
	MaxSize uint64
	// DryRun removes nothing, and only says what would go.
	DryRun bool
}

// Collected says how many indexes were removed from a store, and gives their size and that of the rest.
type Collected struct {
	Removed, RemovedBytes, KeptBytes uint64
}

// StoreGC does to the store's first folder what `symidx store gc` does. It reads every index there, so call it seldom.
// Indexes that are open go on working.
func (s *Symbolizer) StoreGC(policy GCPolicy) (collected Collected, err error) {
	if policy.MaxAge < 0 {
		return collected, errors.New("symidx: a limit is negative")
	}
	given := C.symidx_gc_policy{
		size:            C.sizeof_symidx_gc_policy,
		flags:           C.uint64_t(flag(policy.DryRun, C.SYMIDX_GC_DRY_RUN)),
		max_age_seconds: (milliseconds(policy.MaxAge) + 999) / 1000,
		max_size:        C.uint64_t(policy.MaxSize),
	}
	err = s.use(func(handle *C.symidx_symbolizer) error {
		var result *C.symidx_collected
		var message *C.char
		status := C.symidx_store_gc(handle, &given, &result, &message)
		if status == C.SYMIDX_OK {
			collected = Collected{uint64(result.removed), uint64(result.removed_bytes), uint64(result.kept_bytes)}
			C.symidx_collected_free(result)
		}
		return failure(status, message)
	})
	return collected, err
}
