package index

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func isMapped(path string) bool {
	return strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), path)
}

func TestAFIFOIsNotWaitedFor(t *testing.T) {
	folder := t.TempDir()
	path := indexPath(folder, programID)
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(syscall.Mkfifo(path, 0o644))
	check(syscall.Mkfifo(filepath.Join(filepath.Dir(path), pointerName), 0o644))
	_, err := Open(path)
	equal(t, "cause", errors.Is(err, ErrNotIndex), true)
	_, err = NewStore(folder).Find(programID)
	wantAbsent(t, err, path, "FIFO")
}

func TestCloseAndTheCollectorEachReleaseTheFile(t *testing.T) {
	path := write(filepath.Join(t.TempDir(), "index"), goldenBytes(bundleID))
	file := must(Open(path))
	equal(t, "while open", isMapped(path), true)
	check(file.Close())
	equal(t, "once closed", isMapped(path), false)
	equal(t, "in its place", strings.Trim(string(file.memory.bytes), "\x00"), "")

	must(Open(path))
	for i := 0; i < 100 && isMapped(path); i++ {
		collect()
	}
	equal(t, "once dropped", isMapped(path), false)
}

func TestAStoreReleasesWhatItDoesNotReturn(t *testing.T) {
	data := goldenBytes(programID)
	first, second, wrong := folderWith(t, programID, data), folderWith(t, programID, data), folderWith(t, programID, goldenBytes(bundleID))
	object := must(NewStore(wrong, first, second).Find(programID))
	equal(t, "mapped", [...]bool{isMapped(wrong), isMapped(first), isMapped(second)}, [...]bool{false, true, false})
	check(object.File().Close())
}

func TestAnOpenIndexOutlastsItsReplacement(t *testing.T) {
	path := write(filepath.Join(t.TempDir(), "index"), goldenBytes(bundleID))
	file := must(Open(path))
	check(os.Rename(write(path+".new", goldenBytes(programID)), path))
	equal(t, "frames", describe(must(file.AppendFrames(nil, inVFSRead))), framesInVFSRead)
}

func TestOnlyALargeSealedIndexIsSparedItsChecksums(t *testing.T) {
	for size, isSpared := range map[int]bool{1: false, alwaysCheckedSize: true} {
		d := draftOf(programID)
		d[unknownOptional] = make([]byte, size)
		data := d.bytes()
		folder := folderWith(t, programID, data)
		store, path := NewStore(folder), indexPath(folder, programID)
		equal(t, "sound", pathOf(store.Find(programID)), path)

		// Having passed before is no help once it is written to.
		data[len(data)-1] = 1
		check(os.Chtimes(write(path, data), time.Unix(1, 0), time.Unix(1, 0)))
		_, err := store.Find(programID)
		wantAbsent(t, err, "checksum")

		key, _ := keyOf(must(os.Stat(path)))
		sealed := time.Unix(1, int64(seal(key)))
		check(os.Chtimes(path, sealed, sealed))
		_, err = store.Find(programID)
		// Some file systems and emulators drop the nanoseconds, and the seal with them.
		equal(t, "spared", err == nil, isSpared && must(os.Stat(path)).ModTime().Equal(sealed))
	}
}

func TestClosedFilesDoNotFillTheAddressSpace(t *testing.T) {
	// The rest is a hole, which takes no disk and is never read.
	path := write(filepath.Join(t.TempDir(), "index"), goldenBytes(bundleID))
	check(os.Truncate(path, 100<<20))
	for i := 0; i < 100; i++ {
		file, err := OpenUnchecked(path)
		if err != nil {
			t.Fatalf("after %d files: %v", i, err)
		}
		check(file.Close())
	}
}
