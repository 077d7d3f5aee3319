// This program names what the Go packages of release 1.1 added, with its type.
// Run it in the folder that inputs/prepare fills.
package main

import (
	"log"
	"time"

	"symidx"
	"symidx/index"
)

var (
	_ func(name string) string                                                                     = symidx.Demangle
	_ func()                                                                                       = symidx.ServeAsChild
	_ uint64                                                                                       = symidx.Budget{}.MaxDebugInfo
	_ uint32                                                                                       = symidx.Budget{}.MaxThreads
	_ uint64                                                                                       = symidx.Budget{}.ChildMemory
	_ time.Duration                                                                                = symidx.Budget{}.ChildTime
	_ string                                                                                       = symidx.Budget{}.ChildProgram
	_ string                                                                                       = symidx.Call{}.Name
	_ string                                                                                       = symidx.Call{}.File
	_ int                                                                                          = symidx.Call{}.Line
	_ int                                                                                          = symidx.Call{}.Column
	_ int                                                                                          = symidx.Call{}.StartLine
	_ string                                                                                       = symidx.Call{}.MangledName
	_ uint64                                                                                       = symidx.Counters{}.Hits
	_ map[symidx.Reason]uint64                                                                     = symidx.Counters{}.Misses
	_ uint64                                                                                       = symidx.Counters{}.Builds
	_ uint64                                                                                       = symidx.Counters{}.FailedBuilds
	_ uint64                                                                                       = symidx.Counters{}.OverBudget
	_ uint64                                                                                       = symidx.Counters{}.Fetches
	_ uint64                                                                                       = symidx.Counters{}.FailedFetches
	_ uint64                                                                                       = symidx.Counters{}.FetchedBytes
	_ uint64                                                                                       = symidx.Counters{}.MapsReads
	_ uint64                                                                                       = symidx.Counters{}.MappedBytes
	_ uint64                                                                                       = symidx.Counters{}.OpenModules
	_ uint64                                                                                       = symidx.Counters{}.PendingModules
	_ uint64                                                                                       = symidx.Counters{}.Processes
	_ uint64                                                                                       = symidx.Counters{}.KeptFiles
	_ string                                                                                       = symidx.FileOffset{}.BuildID
	_ uint64                                                                                       = symidx.FileOffset{}.Offset
	_ symidx.Kind                                                                                  = symidx.FileOffset{}.Kind
	_ string                                                                                       = symidx.FileOffset{}.Path
	_ symidx.Reason                                                                                = symidx.FileOffset{}.Reason
	_ uint64                                                                                       = symidx.FileOffset{}.LinkAddress
	_ symidx.Call                                                                                  = symidx.Frame{}.Call
	_ uint64                                                                                       = symidx.Frame{}.Address
	_ string                                                                                       = symidx.Frame{}.Symbol
	_ uint64                                                                                       = symidx.Frame{}.Offset
	_ string                                                                                       = symidx.Frame{}.Module
	_ string                                                                                       = symidx.Frame{}.BuildID
	_ []symidx.Call                                                                                = symidx.Frame{}.Inlined
	_ bool                                                                                         = symidx.Frame{}.IsInlined
	_ symidx.Reason                                                                                = symidx.Frame{}.Reason
	_ string                                                                                       = symidx.Frame{}.Detail
	_ string                                                                                       = symidx.Frame{}.MangledSymbol
	_ symidx.Reason                                                                                = symidx.Frame{}.NoLinesReason
	_ bool                                                                                         = symidx.LogEntry{}.IsWarning
	_ string                                                                                       = symidx.LogEntry{}.Kind
	_ string                                                                                       = symidx.LogEntry{}.Message
	_ symidx.Result                                                                                = symidx.Match{}.Result
	_ string                                                                                       = symidx.Match{}.Kind
	_ uint64                                                                                       = symidx.Match{}.Extent
	_ symidx.Call                                                                                  = symidx.Match{}.Callee
	_ symidx.Call                                                                                  = symidx.Match{}.Caller
	_                                                                                              = symidx.InProcess
	_                                                                                              = symidx.StoreOnly
	_                                                                                              = symidx.SymbolsOnly
	_                                                                                              = symidx.InChild
	_ string                                                                                       = symidx.Module{}.Name
	_ string                                                                                       = symidx.Module{}.BuildID
	_ symidx.Reason                                                                                = symidx.Module{}.Reason
	_ string                                                                                       = symidx.Module{}.Detail
	_ func(symidx.NoopKernelSymbolizer) error                                                      = (symidx.NoopKernelSymbolizer).Close
	_ func(_ symidx.NoopKernelSymbolizer, ips []uint64) ([]symidx.Frame, error)                    = (symidx.NoopKernelSymbolizer).SymbolizeKernel
	_ []string                                                                                     = symidx.OpenOptions{}.Layouts
	_ []byte                                                                                       = symidx.OpenOptions{}.Snapshot
	_ string                                                                                       = symidx.OpenOptions{}.LayoutText
	_ *time.Duration                                                                               = symidx.OpenOptions{}.Time
	_ string                                                                                       = symidx.OpenOptions{}.DebugFile
	_ string                                                                                       = symidx.OpenOptions{}.DWP
	_ []string                                                                                     = symidx.Options{}.Store
	_ []string                                                                                     = symidx.Options{}.DebugDirs
	_ string                                                                                       = symidx.Options{}.KernelRoot
	_ int                                                                                          = symidx.Options{}.MaxOpenIndexes
	_ int                                                                                          = symidx.Options{}.MaxProcesses
	_ bool                                                                                         = symidx.Options{}.Background
	_ bool                                                                                         = symidx.Options{}.NoDemangle
	_ bool                                                                                         = symidx.Options{}.WithMangled
	_ symidx.Mode                                                                                  = symidx.Options{}.Mode
	_ symidx.Budget                                                                                = symidx.Options{}.Budget
	_ int                                                                                          = symidx.Options{}.MaxKeptFiles
	_ *symidx.Servers                                                                              = symidx.Options{}.Servers
	_ func(symidx.LogEntry)                                                                        = symidx.Options{}.Log
	_ string                                                                                       = symidx.Query{}.Text
	_ uint64                                                                                       = symidx.Query{}.Address
	_ symidx.Kind                                                                                  = symidx.Query{}.Kind
	_ bool                                                                                         = symidx.Query{}.IsName
	_ string                                                                                       = symidx.Query{}.Module
	_ string                                                                                       = symidx.Query{}.Section
	_ bool                                                                                         = symidx.Query{}.IsFileOffset
	_ bool                                                                                         = symidx.Query{}.IsRelative
	_                                                                                              = symidx.ReasonInvalidQuery
	_                                                                                              = symidx.ReasonOverBudget
	_ symidx.Frame                                                                                 = symidx.Result{}.Frame
	_ bool                                                                                         = symidx.Result{}.HasAddress
	_ string                                                                                       = symidx.Result{}.Section
	_ uint64                                                                                       = symidx.Result{}.SectionOffset
	_ uint64                                                                                       = symidx.Result{}.SymbolSize
	_ []symidx.Result                                                                              = symidx.Result{}.Candidates
	_ []string                                                                                     = symidx.Servers{}.IndexURLs
	_ []string                                                                                     = symidx.Servers{}.DebuginfodURLs
	_ map[string]string                                                                            = symidx.Servers{}.Headers
	_ time.Duration                                                                                = symidx.Servers{}.StallTimeout
	_ time.Duration                                                                                = symidx.Servers{}.MaxTime
	_ uint64                                                                                       = symidx.Servers{}.MaxSize
	_ func(*symidx.Space) error                                                                    = (*symidx.Space).Close
	_ func(_ *symidx.Space, pattern string, inlined bool) ([]symidx.Match, error)                  = (*symidx.Space).Find
	_ func(_ *symidx.Space, queries ...symidx.Query) ([]symidx.Result, error)                      = (*symidx.Space).Lookup
	_ func(*symidx.Space) ([]symidx.Module, error)                                                 = (*symidx.Space).Modules
	_ func(*symidx.Space) error                                                                    = (*symidx.Space).Refresh
	_ func(_ *symidx.Space, ips []uint64, kind symidx.Kind) (frames []symidx.Frame, err error)     = (*symidx.Space).Symbolize
	_ func(*symidx.Symbolizer) error                                                               = (*symidx.Symbolizer).Close
	_ func(*symidx.Symbolizer) (counters symidx.Counters, err error)                               = (*symidx.Symbolizer).Counters
	_ func(_ *symidx.Symbolizer, pid uint32) error                                                 = (*symidx.Symbolizer).ForgetProcess
	_ func(_ *symidx.Symbolizer, target string, options symidx.OpenOptions) (*symidx.Space, error) = (*symidx.Symbolizer).Open
	_ func(*symidx.Symbolizer) (snapshot []byte, err error)                                        = (*symidx.Symbolizer).Snapshot
	_ func(_ *symidx.Symbolizer, ips []uint64) ([]symidx.Frame, error)                             = (*symidx.Symbolizer).SymbolizeKernel
	_ func(*symidx.Symbolizer) error                                                               = (*symidx.Symbolizer).WaitForBackground
	_ func(_ *symidx.Symbolizer, deadline time.Time) *symidx.Symbolizer                            = (*symidx.Symbolizer).WithDeadline
	_ func(_ *symidx.Symbolizer, timeout time.Duration) *symidx.Symbolizer                         = (*symidx.Symbolizer).WithTimeout
	_                                                                                              = index.ErrNotIndex
	_                                                                                              = index.ErrUnsupported
	_                                                                                              = index.ErrCorrupt
	_                                                                                              = index.ErrClosed
	_                                                                                              = index.ErrNotFound
	_                                                                                              = index.Local
	_                                                                                              = index.Global
	_                                                                                              = index.Weak
	_ func(path string) (*index.File, error)                                                       = index.Open
	_ func(data []byte) (*index.File, error)                                                       = index.Parse
	_ func(_ *index.File, offset uint64) (address uint64, ok bool)                                 = (*index.File).AddressOfFileOffset
	_ func(_ *index.File, frames []index.Frame, address uint64) ([]index.Frame, error)             = (*index.File).AppendFrames
	_ func(_ *index.File, symbols []index.Symbol, name string) ([]index.Symbol, error)             = (*index.File).AppendSymbolsNamed
	_ func(*index.File) error                                                                      = (*index.File).Close
	_ func(*index.File) *index.Object                                                              = (*index.File).Main
	_ func(_ *index.File, id string) *index.Object                                                 = (*index.File).ObjectByBuildID
	_ func(_ *index.File, name string) *index.Object                                               = (*index.File).ObjectByName
	_ func(*index.File) []*index.Object                                                            = (*index.File).Objects
	_ func(*index.File) string                                                                     = (*index.File).Path
	_ func(_ *index.File, address uint64) (symbol index.Symbol, ok bool, err error)                = (*index.File).Symbol
	_ func(*index.File) error                                                                      = (*index.File).Verify
	_                                                                                              = index.AllSymbols
	_                                                                                              = index.Lines
	_                                                                                              = index.Columns
	_                                                                                              = index.Relocatable
	_                                                                                              = index.ContentID
	_                                                                                              = index.Kernel
	_                                                                                              = index.Incomplete
	_                                                                                              = index.UnwindRows
	_                                                                                              = index.Types
	_                                                                                              = index.Damaged
	_                                                                                              = index.Slim
	_ func(_ index.Flags, wanted index.Flags) bool                                                 = (index.Flags).Has
	_ index.Text                                                                                   = index.Frame{}.Function
	_ index.Text                                                                                   = index.Frame{}.File
	_ uint32                                                                                       = index.Frame{}.Line
	_ uint32                                                                                       = index.Frame{}.Column
	_ uint32                                                                                       = index.Frame{}.StartLine
	_ func(_ *index.Object, offset uint64) (address uint64, ok bool)                               = (*index.Object).AddressOfFileOffset
	_ func(_ *index.Object, name string, offset uint64) (address uint64, ok bool, err error)       = (*index.Object).AddressOfSectionOffset
	_ func(_ *index.Object, frames []index.Frame, address uint64) ([]index.Frame, error)           = (*index.Object).AppendFrames
	_ func(_ *index.Object, symbols []index.Symbol, name string) ([]index.Symbol, error)           = (*index.Object).AppendSymbolsNamed
	_ func(*index.Object) string                                                                   = (*index.Object).BuildID
	_ func(*index.Object) uint64                                                                   = (*index.Object).DebugDigest
	_ func(*index.Object) *index.File                                                              = (*index.Object).File
	_ func(*index.Object) index.Flags                                                              = (*index.Object).Flags
	_ func(*index.Object) string                                                                   = (*index.Object).KernelRelease
	_ func(*index.Object) string                                                                   = (*index.Object).KernelVersion
	_ func(*index.Object) uint16                                                                   = (*index.Object).Machine
	_ func(*index.Object) string                                                                   = (*index.Object).Name
	_ func(*index.Object) ([]index.Section, error)                                                 = (*index.Object).Sections
	_ func(*index.Object) []index.Segment                                                          = (*index.Object).Segments
	_ func(_ *index.Object, address uint64) (symbol index.Symbol, ok bool, err error)              = (*index.Object).Symbol
	_ index.Text                                                                                   = index.Section{}.Name
	_ uint64                                                                                       = index.Section{}.Address
	_ uint64                                                                                       = index.Section{}.Size
	_ uint64                                                                                       = index.Section{}.Alignment
	_ uint16                                                                                       = index.Section{}.Flags
	_ uint64                                                                                       = index.Segment{}.Address
	_ uint64                                                                                       = index.Segment{}.MemorySize
	_ uint64                                                                                       = index.Segment{}.FileOffset
	_ uint64                                                                                       = index.Segment{}.FileSize
	_ uint32                                                                                       = index.Segment{}.Flags
	_ func() *index.Store                                                                          = index.DefaultStore
	_ func(folders ...string) *index.Store                                                         = index.NewStore
	_ func(_ *index.Store, buildID string) (*index.Object, error)                                  = (*index.Store).Find
	_ func(_ *index.Store, release string) (*index.Object, error)                                  = (*index.Store).FindRelease
	_ func(*index.Store) []string                                                                  = (*index.Store).Folders
	_ index.Text                                                                                   = index.Symbol{}.Name
	_ *index.Object                                                                                = index.Symbol{}.Object
	_ uint64                                                                                       = index.Symbol{}.Start
	_ uint64                                                                                       = index.Symbol{}.Size
	_ uint64                                                                                       = index.Symbol{}.Extent
	_ bool                                                                                         = index.Symbol{}.IsCode
	_ index.Binding                                                                                = index.Symbol{}.Binding
	_ func(_ index.Text, buffer []byte) []byte                                                     = (index.Text).AppendTo
	_ func(_ index.Text, other string) bool                                                        = (index.Text).Equal
	_ func(index.Text) int                                                                         = (index.Text).Len
	_ func(index.Text) ([]byte, error)                                                             = (index.Text).MarshalText
	_ func(index.Text) string                                                                      = (index.Text).String
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T comparable](actual, expected T) {
	if actual != expected {
		log.Panicf("%+v is not %+v", actual, expected)
	}
}

func withCgo() {
	symbolizer := must(symidx.New(symidx.Options{Store: []string{"store"}, Mode: symidx.StoreOnly}))
	defer symbolizer.Close()
	space := must(symbolizer.WithTimeout(time.Minute).Open("build-id:22222222", symidx.OpenOptions{}))
	defer space.Close()
	expect(must(space.Lookup(symidx.Query{Text: "dense+16"}))[0].Address, 0x1210)
	expect(must(space.Symbolize([]uint64{0x1196}, symidx.Instruction))[0].Inlined[0].Name, "span")
	expect(must(space.Find("span", true))[0].Callee.Name, "span")
	expect(must(space.Modules())[0].Name, "program")
	expect(symidx.Demangle("_ZN2ns4workEv"), "ns::work()")
}

func withoutCgo() {
	file := must(index.Open("store/buildid/22222222/v1.symidx"))
	defer file.Close()
	frames := must(file.AppendFrames(nil, 0x1196))
	expect(frames[0].Function.String()+" "+frames[0].File.String(), "span /src/shapes.h")
	expect([2]int{int(frames[0].Line), int(frames[0].Column)}, [2]int{18, 34})

	kernel := must(index.NewStore("new").FindRelease("6.12.0-golden"))
	defer kernel.File().Close()
	expect(kernel.BuildID()+" "+kernel.KernelVersion(), "55555555 #2 SMP")
	expect(kernel.Flags().Has(index.Slim|index.Kernel), true)
}

func main() {
	symidx.ServeAsChild()
	withCgo()
	withoutCgo()
}
