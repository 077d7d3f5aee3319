package symidx

// #include <stdlib.h>
// #include <symidx.h>
import "C"

import (
	"errors"
	"strings"
	"unsafe"
)

// cStrings holds the C copies of one call's strings.
type cStrings struct {
	made []*C.char
	// err is set if one of them would have been cut short.
	err error
}

// add gives nil for an empty text.
func (texts *cStrings) add(text string) *C.char {
	if text == "" {
		return nil
	}
	if strings.IndexByte(text, 0) >= 0 {
		texts.err = errors.New("symidx: a string has a NUL in it")
	}
	texts.made = append(texts.made, C.CString(text))
	return texts.made[len(texts.made)-1]
}

// addArray copies elements that hold no Go pointer. Go may not pass C a struct that points into its own memory.
func addArray[T any](texts *cStrings, elements []T) *T {
	if len(elements) == 0 {
		return nil
	}
	start := C.calloc(C.size_t(len(elements)), C.size_t(unsafe.Sizeof(elements[0])))
	texts.made = append(texts.made, (*C.char)(start))
	copy(unsafe.Slice((*T)(start), len(elements)), elements)
	return (*T)(start)
}

func (texts *cStrings) free() {
	for _, text := range texts.made {
		C.free(unsafe.Pointer(text))
	}
}

func first[T any](elements []T) *T {
	if len(elements) == 0 {
		return nil
	}
	return &elements[0]
}

func flag(isSet bool, bit uint32) uint32 {
	if isSet {
		return bit
	}
	return 0
}

// failure gives nil for success. It frees message, which may be nil.
func failure(status C.symidx_status, message *C.char) error {
	switch {
	case status == C.SYMIDX_OK:
		return nil
	case message == nil:
		return errors.New("symidx: " + C.GoString(C.symidx_status_message(status)))
	}
	defer C.symidx_string_free(message)
	return errors.New("symidx: " + C.GoString(message))
}

// Demangle gives a C++ or Rust name as its author wrote it, and any other name as it is.
func Demangle(name string) string {
	if strings.IndexByte(name, 0) >= 0 {
		return name
	}
	mangled := append([]byte(name), 0)
	return makeString((*C.char)(unsafe.Pointer(&mangled[0])), demangled)
}
