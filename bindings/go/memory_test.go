package symidx

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// longNames compiles a library of C++ functions, and gives their names as they are demangled.
func longNames(t *testing.T, prefix string, count int) (path string, names []string) {
	t.Helper()
	var source strings.Builder
	for i := 0; i < count; i++ {
		name := fmt.Sprintf("%s%04d%s", prefix, i, strings.Repeat("x", 100))
		fmt.Fprintf(&source, "void _Z%d%s%s(void) {}\n", len(name), name, strings.Repeat("y", 20))
		names = append(names, name+"("+strings.Repeat(", unsigned long long", 20)[2:]+")")
	}
	path = filepath.Join(t.TempDir(), prefix)
	check(t, os.WriteFile(path+".c", []byte(source.String()), 0o644))
	check(t, exec.Command("cc", "-shared", "-fPIC", "-Wl,--build-id", path+".c", "-o", path).Run())
	return path, names
}

func TestNamesStayRightAndWithinTheBudget(t *testing.T) {
	const budget = 4 << 20
	symbolizer := open(t, Options{MemoryBudget: budget, WithMangled: true})
	var asks []func()
	for _, prefix := range []string{"a", "b", "c", "d"} {
		path, names := longNames(t, prefix, 1500)
		space, err := symbolizer.Open(path, OpenOptions{})
		check(t, err)
		defer space.Close()
		matches, err := space.Find(prefix+"*x*", false)
		check(t, err)
		equal(t, len(matches), len(names))
		asks = append(asks, func() {
			for i, match := range matches {
				frames, _ := space.Symbolize([]uint64{match.Address}, Instruction)
				if frames[0].Name != names[i] || Demangle(frames[0].MangledName) != names[i] || frames[0].MangledName == names[i] {
					t.Errorf("%+v", frames[0])
					return
				}
			}
			counters, _ := symbolizer.Counters()
			equal(t, counters.NameBytes > budget/8 && counters.NameBytes < budget/2, true)
		})
	}
	var group sync.WaitGroup
	for _, ask := range asks {
		ask()
	}
	for _, ask := range asks {
		group.Add(1)
		go func(ask func()) {
			defer group.Done()
			ask()
		}(ask)
	}
	group.Wait()
	counters, err := symbolizer.Counters()
	check(t, err)
	equal(t, counters.NameEvictions > 0, true)
}
