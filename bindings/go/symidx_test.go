package symidx

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func open(t *testing.T, options Options) *Symbolizer {
	t.Helper()
	if options.Store == nil {
		options.Store = []string{t.TempDir()}
	}
	symbolizer, err := New(options)
	check(t, err)
	t.Cleanup(func() { symbolizer.Close() })
	return symbolizer
}

// subject is a child process that has reported a stack of its own.
type subject struct {
	*exec.Cmd
	pid uint32
	// The start of a function, a return address in a call inlined there, and an unmapped address.
	stack []uint64
	// The flattened frames of the last two.
	want []string
}

func start(t *testing.T) subject {
	t.Helper()
	program := filepath.Join(t.TempDir(), "alpha")
	source := "../../symbolizer/tests/subject/program.c"
	check(t, exec.Command("cc", "-g", "-O2", "-Wl,--build-id", "-DNAME=alpha", source, "-o", program, "-pthread", "-ldl").Run())
	child := subject{Cmd: exec.Command(program), stack: []uint64{0, 0, 16}}
	input, err := child.StdinPipe()
	check(t, err)
	output, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	t.Cleanup(child.stop)

	fmt.Fprint(input, "function\nprobe\n")
	var inner, outer int
	_, err = fmt.Fscanf(bufio.NewReader(output), "%x\n%v\n%v %d %d\n", &child.pid, &child.stack[0], &child.stack[1], &inner, &outer)
	check(t, err)
	child.want = []string{fmt.Sprint("inner probe.c:", inner, " true"), fmt.Sprint("alpha probe.c:", outer, " false"), "unmapped"}
	return child
}

func (child subject) stop() {
	child.Process.Kill()
	child.Wait()
}

func describe(frames []Frame) (lines []string) {
	for _, frame := range Flatten(frames) {
		if frame.Reason != "" {
			lines = append(lines, string(frame.Reason))
		} else {
			lines = append(lines, fmt.Sprintf("%s %s:%d %v", frame.Name, filepath.Base(frame.File), frame.Line, frame.IsInlined))
		}
	}
	return lines
}

func TestProcess(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	frames, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	equal(t, describe(frames[1:]), child.want)
	equal(t, []string{frames[0].Symbol, frames[1].Module, frames[2].Name}, []string{"alpha", child.Path, "0x10"})
	equal(t, []uint64{frames[0].Offset, frames[1].Offset, frames[1].Address}, []uint64{0, child.stack[1] - child.stack[0], child.stack[1]})
	notes, err := exec.Command("readelf", "-n", child.Path).Output()
	check(t, err)
	equal(t, strings.Contains(string(notes), "Build ID: "+frames[1].BuildID+"\n"), true)

	frames, err = symbolizer.SymbolizeProcessAs(child.pid, child.stack, Return)
	check(t, err)
	equal(t, frames[0].Symbol == "alpha", false)
	frames, err = symbolizer.SymbolizeProcess(child.pid, nil)
	equal(t, len(frames) == 0 && err == nil, true)
	_, err = symbolizer.SymbolizeProcessAs(child.pid, child.stack, 99)
	equal(t, fmt.Sprint(err), "symidx: invalid argument")

	child.stop()
	frames, err = symbolizer.SymbolizeProcess(child.pid, child.stack[1:])
	check(t, err)
	equal(t, describe(frames), []string{"process_exited", "process_exited"})
}

func TestAStackSeenBeforeMakesNoString(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	allocations := func(depth int) float64 {
		var stack []uint64
		for len(stack) < depth {
			stack = append(stack, child.stack[1])
		}
		return testing.AllocsPerRun(10, func() {
			frames, err := symbolizer.SymbolizeProcessAs(child.pid, stack, Return)
			if err != nil || len(frames[depth-1].Inlined) != 1 {
				t.Fatal(frames, err)
			}
		})
	}
	if short, long := allocations(1), allocations(100); long > short || short > 4 {
		t.Errorf("%v allocations for one address, and %v for 100", short, long)
	}

	frames, err := symbolizer.SymbolizeProcessAs(child.pid, []uint64{child.stack[1], child.stack[1]}, Return)
	check(t, err)
	frames[0].Inlined = append(frames[0].Inlined, Call{Name: "added"})
	equal(t, frames[1].Inlined[0].Name, "inner")
}

func TestOffBox(t *testing.T) {
	child, options := start(t), Options{Store: []string{t.TempDir()}}
	host := open(t, options)
	offsets, err := host.Normalize(child.pid, child.stack, Stack)
	check(t, err)
	equal(t, []Kind{offsets[0].Kind, offsets[1].Kind}, []Kind{Instruction, Return})
	// This fills the store.
	_, err = host.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	child.stop()
	check(t, os.Remove(child.Path))

	frames, err := open(t, options).SymbolizeOffsets(offsets[1:])
	check(t, err)
	equal(t, describe(frames), child.want)
	frames, err = host.SymbolizeOffsets(nil)
	equal(t, len(frames) == 0 && err == nil, true)
}

func TestBackground(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{Background: true})
	frames, err := symbolizer.SymbolizeProcessAs(child.pid, child.stack[1:], Return)
	equal(t, frames[0].Symbol, "alpha")
	for deadline := time.Now().Add(time.Minute); err == nil && frames[0].NoLinesReason == ReasonPending && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		frames, err = symbolizer.SymbolizeProcessAs(child.pid, child.stack[1:], Return)
	}
	equal(t, describe(frames), child.want)
}

func withKallsyms(t *testing.T, text string) *Symbolizer {
	root := t.TempDir()
	check(t, os.Mkdir(root+"/proc", 0o755))
	check(t, os.WriteFile(root+"/proc/kallsyms", []byte(text), 0o644))
	return open(t, Options{KernelRoot: root})
}

func TestKernel(t *testing.T) {
	kernel, err := withKallsyms(t, "ffffffff81000000 T _stext\nffffffff81000100 T work\nffffffff81000200 T _etext\n").Kernel()
	check(t, err)
	frames, err := kernel.SymbolizeKernel([]uint64{0xffffffff81000100, 0xffffffff81000100})
	check(t, err)
	equal(t, []string{frames[0].Name, frames[1].Name, frames[1].Module}, []string{"work", "_stext", "vmlinux"})
}

func TestKernelUnavailable(t *testing.T) {
	symbolizer := withKallsyms(t, "0000000000000000 T _stext\n0000000000000000 T work\n")
	ips := []uint64{0xffffffff81000100}
	frames, err := symbolizer.SymbolizeKernel(ips)
	equal(t, errors.Is(err, ErrKernelSymbolsUnavailable) && strings.Contains(err.Error(), "kptr_restrict"), true)
	equal(t, frames[0].Name+" "+string(frames[0].Reason), "0xffffffff81000100 addresses_hidden")

	kernel, err := symbolizer.Kernel()
	equal(t, errors.Is(err, ErrKernelSymbolsUnavailable), true)
	frames, err = kernel.SymbolizeKernel(ips)
	check(t, err)
	equal(t, frames[0].Name, "0xffffffff81000100")
}

func TestMergeAndFlatten(t *testing.T) {
	kernel := append(make([]Frame, 0, 8), Frame{Call: Call{Name: "c"}, Inlined: []Call{{Name: "a"}, {Name: "b"}}})
	merged, names := MergeKernelFirst(kernel, []Frame{{Call: Call{Name: "d"}}}), ""
	for _, frame := range Flatten(merged) {
		names += frame.Name
	}
	equal(t, names, "abcd")
	// Neither touches its input.
	equal(t, kernel[:2][1].Name == "" && len(merged[0].Inlined) == 2, true)
}

func TestOneCgoCallForEachBatch(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	offsets, err := symbolizer.Normalize(child.pid, child.stack, Stack)
	check(t, err)
	before := runtime.NumCgoCall()
	// The finalizers of what earlier tests closed must not call C.
	runtime.GC()
	for i := 0; i < 100; i++ {
		symbolizer.SymbolizeProcess(child.pid, child.stack)
		symbolizer.SymbolizeKernel(child.stack)
		symbolizer.SymbolizeOffsets(offsets)
	}
	equal(t, runtime.NumCgoCall()-before, 300)
}

func TestCloseAmidConcurrentCalls(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	var warm, done sync.WaitGroup
	for worker := 0; worker < 16; worker++ {
		warm.Add(1)
		done.Add(1)
		go func() {
			defer done.Done()
			for calls := 0; ; calls++ {
				if calls == 100 {
					warm.Done()
				}
				frames, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
				if errors.Is(err, ErrClosed) {
					equal(t, symbolizer.Close(), nil)
					return
				}
				equal(t, describe(frames[1:]), child.want)
			}
		}()
	}
	warm.Wait()
	check(t, symbolizer.Close())
	done.Wait()
	_, err := symbolizer.SymbolizeKernel(nil)
	equal(t, err, ErrClosed)
}

func TestBadOptions(t *testing.T) {
	for _, options := range []Options{{MaxOpenIndexes: -1}, {Store: []string{"a:b"}}} {
		if _, err := New(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}
