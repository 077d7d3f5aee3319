package index

import (
	"errors"
	"io/fs"
	"math"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// twinCalls are in the golden program's calls of its two folded functions.
var twinCalls = []uint64{0x4001ab, 0x4001bc}

// exercise makes every kind of call, and checks what must hold whatever the bytes are.
func exercise(t *testing.T, data []byte, address uint64, name string) {
	file, err := Parse(data)
	if err != nil {
		equal(t, err.Error(), errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNotIndex) || errors.Is(err, ErrUnsupported), true)
		return
	}
	settle := func(err error, appended int) {
		if err != nil && (appended != 0 || !errors.Is(err, ErrCorrupt)) || appended < 0 {
			t.Fatalf("%d answers with the error %v", appended, err)
		}
	}
	read := func(text Text) string {
		copied := text.String()
		if len(copied) != text.Len() || !text.Equal(copied) {
			t.Fatalf("the text %q disagrees with itself", copied)
		}
		return copied
	}
	settle(file.Verify(), 0)
	frames, symbols := make([]Frame, 1, 8), make([]Symbol, 1, 8)
	for _, object := range atMost(4, file.Objects()) {
		file.ObjectByName(object.Name() + object.KernelRelease() + object.KernelVersion())
		file.ObjectByBuildID(object.BuildID())
		object.AddressOfFileOffset(address)
		_, _, err := object.AddressOfSectionOffset(name, address)
		settle(err, 0)
		sections, err := object.Sections()
		settle(err, len(sections))

		addresses := []uint64{address, 0, math.MaxUint64}
		for _, section := range atMost(32, sections) {
			read(section.Name)
			addresses = append(addresses, section.Address)
		}
		for _, region := range atMost(2, object.regions) {
			for offset := uint64(0); offset < 1600; offset += 19 + offset/8 {
				addresses = append(addresses, region.address+offset)
			}
		}
		for _, address := range addresses {
			frames, err = object.AppendFrames(frames[:1], address)
			settle(err, len(frames)-1)
			for _, frame := range atMost(8, frames) {
				read(frame.Function)
				read(frame.File)
			}
			for _, call := range twinCalls {
				frames, err = object.AppendFramesFrom(frames[:1], address, call)
				settle(err, len(frames)-1)
			}
			symbol, ok, err := object.Symbol(address)
			settle(err, 0)
			if ok {
				if address-symbol.Start >= symbol.Extent && symbol.Name.pool != file.padding {
					t.Fatalf("%+v does not cover %#x", symbol, address)
				}
				symbols, err = object.AppendSymbolsNamed(symbols[:1], read(symbol.Name))
				settle(err, len(symbols)-1)
			}
		}
	}
	symbols, err = file.AppendSymbolsNamed(symbols[:1], name)
	settle(err, len(symbols)-1)
	for _, symbol := range symbols[1:] {
		equal(t, "the name that was found", read(symbol.Name), name)
	}
}

func atMost[T any](count int, values []T) []T {
	if len(values) > count {
		return values[:count]
	}
	return values
}

func FuzzIndex(f *testing.F) {
	f.Add(goldenBytes(bundleID), uint64(inVFSRead), "__pfx_vfs_read")
	f.Add(goldenBytes(programID), uint64(0x1194), ".text")
	f.Add(withBlock(chainOf(5), 5).bytes(), uint64(0), "outer")
	f.Add(withBlock(chainOf(2), 32).bytes(), uint64(511), "")
	for _, name := range []string{"app", "app.symidx"} {
		f.Add(must(os.ReadFile(filepath.Join(goldenStore, "../../v1-release-2.0", name))), twinCalls[0], "left")
	}
	f.Fuzz(exercise)
}

func TestSeededDamage(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for _, id := range []string{bundleID, programID} {
		sound := goldenBytes(id)
		for round := 0; round < 1000; round++ {
			data := append([]byte(nil), sound...)
			for changes := 1 << random.Intn(5); changes > 0; changes-- {
				at := random.Intn(len(data))
				data[at] = [...]byte{0, 0xff, byte(random.Intn(256)), data[at] ^ 1<<random.Intn(8)}[random.Intn(4)]
			}
			exercise(t, data, random.Uint64(), "init_module")
		}
	}
}

func TestAnyChangedMissingOrAddedByteIsNoticed(t *testing.T) {
	passes := func(data []byte) bool {
		file, err := Parse(data)
		return err == nil && file.Verify() == nil
	}
	data := goldenBytes(programID)
	equal(t, "as it is", passes(data), true)
	equal(t, "longer", passes(append(data, 0)), false)
	for at := range data {
		_, err := Parse(data[:at])
		equal(t, "shorter", err != nil, true)
		data[at] ^= 0x10
		equal(t, "changed", passes(data), false)
		data[at] ^= 0x10
	}
}

func TestABrokenChainGivesNoFrames(t *testing.T) {
	// Scope 3 is called by scope 2, and all is well up to that.
	for what, it := range map[string]struct{ function, caller, outerFunction uint64 }{
		"no caller":         {1, 0, 0},
		"calls itself":      {1, 2, 0},
		"a cycle":           {1, 3, 0},
		"no such callee":    {2, 1, 0},
		"no outer function": {1, 1, 2},
	} {
		w := new(bitWriter).put(9, 1, 0).put(10, 1).put(17, 2).put(18, 0).put(5, 0, 0, 0, 0, 2)
		w.put(8, 0).put(2, 3).put(32, it.outerFunction).put(2, it.function, it.caller, 1, 2)
		frames, err := must(Parse(withBlock(w, 5).bytes())).AppendFrames([]Frame{{Line: 7}}, 0)
		equal(t, what, errors.Is(err, ErrCorrupt), true)
		equal(t, what, describe(frames), " :7:0 from 0")
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	folder, sound := t.TempDir(), goldenBytes(programID)
	with := func(k kind, contents []byte) []byte {
		d := draftOf(programID)
		d[k] = contents
		return d.bytes()
	}
	file := func(name string, contents []byte) string { return write(filepath.Join(folder, name), contents) }
	for _, it := range []struct {
		path  string
		cause error
		text  string
	}{
		{filepath.Join(folder, "absent"), fs.ErrNotExist, ""},
		{folder, ErrNotIndex, "it is a folder"},
		{file("a", nil), ErrNotIndex, "it is empty"},
		{file("b", []byte("\x7fELF")), ErrNotIndex, "not a symidx index"},
		{file("c", sound[:20]), ErrCorrupt, "truncated"},
		{file("d", sound[:1000]), ErrCorrupt, "truncated to 1000 of its 4288 bytes"},
		{file("e", append([]byte(magic+"\x02"), sound[9:]...)), ErrUnsupported, "version 2"},
		{file("f", with(unknownRequired, []byte("later"))), ErrUnsupported, "kind 41"},
		{file("g", with(kindObjects, nil)), ErrCorrupt, "no objects"},
		{file("h", with(kindHeads, []byte("\xff\xff\xff\xff\x00\x00"))), ErrCorrupt, "the heads section"},
	} {
		_, err := Open(it.path)
		if !errors.Is(err, it.cause) || !strings.Contains(err.Error(), it.path+": ") || !strings.Contains(err.Error(), it.text) {
			t.Errorf("%v: want %q, %q and the path", err, it.cause, it.text)
		}
	}
	check(must(Parse(with(unknownOptional, []byte("later")))).Verify())

	flipped := goldenBytes(programID)
	flipped[len(flipped)-1] ^= 1
	_, refusal := Open(file("flipped", flipped))
	equal(t, "of a changed bit", errors.Is(refusal, ErrCorrupt), true)

	path := file("i", with(kindBlocks, nil))
	_, err := must(Open(path)).AppendFrames(nil, 0x1194)
	equal(t, "of a lookup", err.Error(), "read "+path+": index is corrupt: a block is invalid")
}
