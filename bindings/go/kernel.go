package symidx

// KernelSymbolizer names the addresses of a kernel stack.
type KernelSymbolizer interface {
	SymbolizeKernel(ips []uint64) ([]Frame, error)
}

// NoopKernelSymbolizer names every address in hexadecimal, and never fails.
type NoopKernelSymbolizer struct{}

// SymbolizeKernel gives one frame for each address, with ReasonMissingSymbols.
func (NoopKernelSymbolizer) SymbolizeKernel(ips []uint64) ([]Frame, error) {
	frames := make([]Frame, len(ips))
	for i, ip := range ips {
		frames[i] = Frame{Call: Call{Name: hexName(ip)}, Address: ip, Reason: ReasonMissingSymbols}
	}
	return frames, nil
}

// Close does nothing.
func (NoopKernelSymbolizer) Close() error { return nil }

// Kernel returns s if the kernel's addresses can be named. If not, it returns a
// NoopKernelSymbolizer with the error, so that the caller can log it once and go on.
func (s *Symbolizer) Kernel() (KernelSymbolizer, error) {
	if _, err := s.SymbolizeKernel(nil); err != nil {
		return NoopKernelSymbolizer{}, err
	}
	return s, nil
}
