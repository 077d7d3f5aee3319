//go:build symidx_static

package symidx

// #cgo pkg-config: symidx-static
import "C"
