package symidx

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	ServeAsChild()
	os.Exit(m.Run())
}

func TestNamesAtOnceAndLinesFromAChild(t *testing.T) {
	var lock sync.Mutex
	var kinds []string
	log := func(entry LogEntry) {
		lock.Lock()
		defer lock.Unlock()
		kinds = append(kinds, entry.Kind)
	}
	// The race detector's shadow memory counts against a cap.
	budget := Budget{ChildProgram: os.Args[0], ChildMemory: ^uint64(0)}
	child, symbolizer := start(t), open(t, Options{Mode: InChild, Background: true, Budget: budget, Log: log})
	frames, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	equal(t, frames[1].Name, "alpha")
	equal(t, frames[1].NoLinesReason == ReasonPending, frames[1].File == "")
	check(t, symbolizer.WaitForBackground())
	frames, err = symbolizer.WithDeadline(time.Time{}).SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	equal(t, describe(frames[1:]), child.want)

	check(t, symbolizer.ForgetProcess(child.pid))
	counters, err := symbolizer.Counters()
	check(t, err)
	equal(t, []uint64{counters.Hits, counters.Misses[ReasonUnmapped], counters.Builds, counters.Processes}, []uint64{4, 2, 1, 0})
	limited := symbolizer.WithTimeout(time.Hour)
	symbolizer.Close()
	equal(t, errors.Is(limited.ForgetProcess(1), ErrClosed), true)
	lock.Lock()
	defer lock.Unlock()
	equal(t, kinds, []string{"built"})
}

func TestOverBudget(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{Budget: Budget{MaxDebugInfo: 1}})
	frames, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	equal(t, []string{frames[1].Name, frames[1].File, string(frames[1].NoLinesReason)}, []string{"alpha", "", "over_budget"})
	equal(t, strings.HasSuffix(frames[1].Detail, "the budget is 1"), true)
}

func TestAServerWithOnlyDebugFilesAndCredentials(t *testing.T) {
	child := start(t)
	debug := filepath.Join(t.TempDir(), "debug")
	check(t, exec.Command("objcopy", "--only-keep-debug", child.Path, debug).Run())
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "secret" || request.Header.Get("X-Token") != "a b" {
			reply.WriteHeader(http.StatusUnauthorized)
		} else if strings.HasSuffix(request.URL.Path, "/debuginfo") {
			http.ServeFile(reply, request, debug)
		} else {
			http.NotFound(reply, request)
		}
	}))
	defer server.Close()
	offsets, err := open(t, Options{}).Normalize(child.pid, child.stack, Stack)
	check(t, err)
	servers := &Servers{
		DebuginfodURLs: []string{strings.Replace(server.URL, "://", "://me:secret@", 1)},
		Headers:        map[string]string{"X-Token": "a b"},
	}
	frames, err := open(t, Options{Servers: servers, Wait: true}).SymbolizeOffsets(offsets)
	check(t, err)
	equal(t, describe(frames[1:]), child.want)
}

func TestSpaceOfAProcess(t *testing.T) {
	child := start(t)
	space, err := open(t, Options{WithMangled: true}).Open(fmt.Sprint("pid:", child.pid), OpenOptions{})
	check(t, err)
	results, err := space.Lookup(Query{Text: "alpha", Module: "alpha"}, Query{Address: child.stack[1], Kind: Return}, Query{Text: "+"})
	check(t, err)
	equal(t, []any{results[0].Address, results[0].MangledSymbol, results[2].Reason}, []any{child.stack[0], "alpha", ReasonInvalidQuery})
	equal(t, describe([]Frame{results[1].Frame}), child.want[:2])
	modules, err := space.Modules()
	check(t, err)
	equal(t, modules[0], Module{Name: child.Path, BuildID: results[0].BuildID})
	matches, err := space.Find("inner", true)
	check(t, err)
	equal(t, []string{matches[0].Kind, matches[0].Callee.Name, matches[0].Caller.Name}, []string{"inlined", "inner", "alpha"})

	child.stop()
	check(t, space.Refresh())
	frames, err := space.Symbolize(child.stack[:1], Stack)
	check(t, err)
	equal(t, describe(frames), []string{"process_exited"})
	space.Close()
	_, err = space.Modules()
	equal(t, err, ErrClosed)
}

func TestASavedLayout(t *testing.T) {
	root := t.TempDir()
	check(t, os.Mkdir(filepath.Join(root, "proc"), 0o700))
	kallsyms := "ffffffff81000000 T _stext\nffffffff81000100 T _etext\nffffffffc0000000 t bpf_prog_1\t[bpf]\n"
	check(t, os.WriteFile(filepath.Join(root, "proc/kallsyms"), []byte(kallsyms), 0o600))
	symbolizer := open(t, Options{KernelRoot: root})
	snapshot, err := symbolizer.Snapshot()
	check(t, err)
	for _, options := range []OpenOptions{{Snapshot: snapshot}, {Layouts: []string{root}}, {LayoutText: kallsyms}} {
		space, err := symbolizer.Open("kernel", options)
		check(t, err)
		frames, err := space.Symbolize([]uint64{0xffffffffc0000004}, Instruction)
		check(t, err)
		equal(t, frames[0].Name, "bpf_prog_1")
		check(t, space.Close())
	}
	_, err = symbolizer.Open("absent", OpenOptions{})
	equal(t, strings.HasPrefix(fmt.Sprint(err), "symidx: absent: No such file"), true)
}

func TestALayoutMayBeADumpATraceDatOrAPerfData(t *testing.T) {
	symbolizer := open(t, Options{})
	for _, name := range []string{"dump/elf", "dump/kdump", "trace_dat/zstd", "profile/file"} {
		space, err := symbolizer.Open("kernel", OpenOptions{Layouts: []string{"../../tests/fuzz_cases/cases/" + name}})
		check(t, err)
		check(t, space.Close())
	}
	_, err := symbolizer.Open("kernel", OpenOptions{Layouts: []string{"../../tests/fuzz_cases/cases/builder/library"}})
	equal(t, strings.Contains(fmt.Sprint(err), "no crash dump"), true)
}

func TestTheReasonsAreSpelledAsTheLibrarySpellsThem(t *testing.T) {
	counters, err := open(t, Options{}).Counters()
	check(t, err)
	for _, reason := range []Reason{
		ReasonUnmapped, ReasonInvalidFileOffset, ReasonMissingComponent, ReasonMissingSymbols, ReasonUnknownAddress,
		ReasonFetchError, ReasonNoBuildID, ReasonBuildIDMismatch, ReasonPending, ReasonPermissionDenied,
		ReasonAddressesHidden, ReasonProcessExited, ReasonAmbiguous, ReasonInvalidQuery, ReasonOverBudget,
	} {
		if _, isKnown := counters.Misses[reason]; !isKnown {
			t.Errorf("the library has no reason %q", reason)
		}
	}
}

func TestAFileOffsetInAStoredIndex(t *testing.T) {
	store := filepath.Join(t.TempDir(), "store")
	check(t, exec.Command("cp", "-r", "../../tests/golden/v1/store", store).Run())
	space, err := open(t, Options{Store: []string{store}, Mode: StoreOnly}).Open("build-id:22222222", OpenOptions{})
	check(t, err)
	defer space.Close()
	// Only in the data does an offset differ from its address.
	results, err := space.Lookup(Query{Address: 0x3020, IsFileOffset: true}, Query{Address: 0x1196, IsFileOffset: true})
	check(t, err)
	equal(t, results[0].Address, 0x4020)
	equal(t, results[1].Inlined, []Call{{Name: "span", File: "/src/shapes.h", Line: 18, Column: 34, StartLine: 16}})
}

func TestDemangle(t *testing.T) {
	equal(t, []string{Demangle("_ZN2ns4workEv"), Demangle("plain"), Demangle("")}, []string{"ns::work()", "plain", ""})
	equal(t, Demangle("_Z1fyyyyyyyy"), "f("+strings.Repeat("unsigned long long, ", 7)+"unsigned long long)")
}

func TestUnwindingACopiedStackAndExportingATable(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	target := fmt.Sprint("pid:", child.pid)
	// It waits for its next command, and the kernel tells where.
	var fields []string
	for len(fields) < 9 {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", child.pid))
		check(t, err)
		fields = strings.Fields(string(text))
	}
	var thread Thread
	_, err := fmt.Sscan(fields[7]+" "+fields[8], &thread.SP, &thread.PC)
	check(t, err)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", child.pid))
	check(t, err)
	defer memory.Close()
	thread.Stack = make([]byte, 64<<10)
	count, _ := memory.ReadAt(thread.Stack, int64(thread.SP))
	thread.Stack = thread.Stack[:count]

	space, err := symbolizer.Open(target, OpenOptions{})
	check(t, err)
	defer space.Close()
	ips, stop, err := space.Unwind(thread)
	check(t, err)
	frames, err := space.Symbolize(ips, Stack)
	check(t, err)
	equal(t, []string{string(stop), frames[len(frames)-4].Symbol, frames[len(frames)-1].Symbol}, []string{"", "main", "_start"})
	thread.Stack = nil
	ips, stop, err = space.Unwind(thread)
	check(t, err)
	equal(t, fmt.Sprint(ips, stop), fmt.Sprint([]uint64{thread.PC}, StopNotCopied))

	table, err := symbolizer.UnwindTable(target, OpenOptions{}, "alpha")
	check(t, err)
	exported, err := exec.Command("symidx", "export", target, "--format", "unwind", "--binary", "--module", "alpha").Output()
	check(t, err)
	equal(t, table, exported)
	_, err = symbolizer.UnwindTable(target, OpenOptions{}, "absent")
	equal(t, fmt.Sprint(err), "symidx: the target has no module named absent")
}

func TestCleaningTheStore(t *testing.T) {
	child, symbolizer := start(t), open(t, Options{})
	_, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	for _, step := range []struct {
		policy  GCPolicy
		removed uint64
	}{{GCPolicy{}, 0}, {GCPolicy{MaxAge: time.Hour}, 0}, {GCPolicy{MaxSize: 1, DryRun: true}, 1}, {GCPolicy{MaxSize: 1}, 1}} {
		collected, err := symbolizer.StoreGC(step.policy)
		check(t, err)
		equal(t, []bool{collected.Removed == step.removed, collected.RemovedBytes > 0, collected.KeptBytes > 0}, []bool{true, step.removed > 0, step.removed == 0})
	}
	collected, err := symbolizer.StoreGC(GCPolicy{})
	check(t, err)
	equal(t, collected, Collected{})
	frames, err := symbolizer.SymbolizeProcess(child.pid, child.stack)
	check(t, err)
	equal(t, describe(frames[1:]), child.want)
}
