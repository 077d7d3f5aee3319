package index

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// folderWith makes a store folder that has these bytes as the main index of id.
func folderWith(t *testing.T, id string, data []byte) string {
	folder := t.TempDir()
	write(indexPath(folder, id), data)
	return folder
}

// pathOf returns where an object was found, and closes it.
func pathOf(object *Object, err error) string {
	check(err)
	check(object.File().Close())
	return object.File().Path()
}

func wantAbsent(t *testing.T, err error, texts ...string) {
	t.Helper()
	equal(t, fmt.Sprint(err, " is ErrNotFound"), errors.Is(err, ErrNotFound), true)
	for _, text := range texts {
		equal(t, err.Error()+" has "+text, strings.Contains(err.Error(), text), true)
	}
}

func TestFindingInTheGoldenStore(t *testing.T) {
	store := NewStore(filepath.Join(t.TempDir(), "absent"), goldenStore)
	for id, name := range map[string]string{programID: "program", bundleID: "vmlinux", "AAAAAAAA": "net_a", "bbbbbbbb": "fs_b"} {
		equal(t, id, must(store.Find(id)).Name(), name)
	}
	equal(t, "by release", describe(must(must(store.FindRelease(release)).AppendFrames(nil, inVFSRead))), framesInVFSRead)

	_, err := store.Find("33333333")
	wantAbsent(t, err, "33333333", goldenStore)
	for _, other := range []string{"6.1.0", "", ".", "../release/" + release, release + "/"} {
		_, err = store.FindRelease(other)
		wantAbsent(t, err)
	}
	for _, id := range []string{"", "222", "../buildid/" + programID, strings.Repeat("ab", 65)} {
		_, err = store.Find(id)
		equal(t, id, strings.Contains(fmt.Sprint(err), "is not a build ID"), true)
	}
}

func TestTheDefaultFolders(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for _, it := range [][3]string{
		{":/a::b", "/cache", "/a b"},
		{"", "/cache", "/cache/symidx /usr/lib/symidx"},
		{":", "relative", "/home/me/.cache/symidx /usr/lib/symidx"},
	} {
		t.Setenv("SYMIDX_STORE", it[0])
		t.Setenv("XDG_CACHE_HOME", it[1])
		equal(t, it[0], strings.Join(DefaultStore().Folders(), " "), it[2])
	}
}

func TestAnUnsoundIndexCountsAsAbsent(t *testing.T) {
	changed := goldenBytes(programID)
	changed[len(changed)-1] ^= 1
	for cause, data := range map[string][]byte{
		"empty": nil, "truncated": changed[:500], "checksum": changed, "another build": goldenBytes(bundleID),
	} {
		folder := folderWith(t, programID, data)
		_, err := NewStore(folder).Find(programID)
		wantAbsent(t, err, indexPath(folder, programID), cause)
		equal(t, cause, pathOf(NewStore(folder, goldenStore).Find(programID)), indexPath(goldenStore, programID))
	}
}

func TestTheFullestWins(t *testing.T) {
	type contents struct {
		flags                  Flags
		isBundle, hasNoSegment bool
	}
	const extras = UnwindRows | Types | Columns
	// Each beats those after it, whatever they have of less weight.
	ranked := []contents{
		{flags: Lines | AllSymbols, isBundle: true},
		{flags: Lines | AllSymbols | UnwindRows},
		{flags: Lines | AllSymbols | Types},
		{flags: Lines | AllSymbols | Columns, hasNoSegment: true},
		{flags: Lines | AllSymbols},
		{flags: Lines | AllSymbols, hasNoSegment: true},
		{flags: Lines | extras, isBundle: true},
		{flags: Lines | AllSymbols | Incomplete | extras},
		{flags: Lines | Incomplete},
		{flags: AllSymbols | extras},
		{flags: AllSymbols | Incomplete},
		{flags: extras, isBundle: true},
	}
	folderOf := func(it contents) string {
		d := draftOf(bundleID)
		little.PutUint32(d[kindObjects][72:], uint32(it.flags))
		if it.hasNoSegment {
			little.PutUint32(d[kindObjects][36:], 0)
		}
		if !it.isBundle {
			d[kindObjects] = d[kindObjects][:objectSize]
		}
		return folderWith(t, bundleID, d.bytes())
	}
	for i := 1; i < len(ranked); i++ {
		fuller, poorer, same := folderOf(ranked[i-1]), folderOf(ranked[i]), folderOf(ranked[i-1])
		for _, store := range []*Store{NewStore(poorer, fuller, same), NewStore(fuller, same, poorer)} {
			equal(t, fmt.Sprintf("%+v", ranked[i-1]), pathOf(store.Find(bundleID)), indexPath(fuller, bundleID))
		}
	}
	poor, full := folderOf(ranked[5]), folderOf(ranked[0])
	write(filepath.Join(poor, "release", release, pointerName), []byte(bundleID+"\n"))
	equal(t, "by release", pathOf(NewStore(poor, full).FindRelease(release)), indexPath(full, bundleID))
}

func TestPointers(t *testing.T) {
	folder := folderWith(t, bundleID, goldenBytes(bundleID))
	write(indexPath(folder, programID), goldenBytes(programID))
	for subfolder, find := range map[string]func() (*Object, error){
		"buildid/aaaaaaaa":   func() (*Object, error) { return NewStore(folder).Find("aaaaaaaa") },
		"release/" + release: func() (*Object, error) { return NewStore(folder).FindRelease(release) },
	} {
		pointer := filepath.Join(folder, subfolder, pointerName)
		_, err := find()
		wantAbsent(t, err)
		for _, astray := range []string{programID, "33333333"} {
			write(pointer, []byte(astray+"\n"))
			_, err = find()
			wantAbsent(t, err, pointer, "leads to bundle "+astray)
		}
		for _, damaged := range []string{"", "../" + programID, strings.Repeat(" ", 300)} {
			write(pointer, []byte(damaged))
			equal(t, "found by a search", pathOf(find()), indexPath(folder, bundleID))
		}
	}
	check(os.Remove(indexPath(folder, bundleID)))
	_, err := NewStore(folder).Find("aaaaaaaa")
	wantAbsent(t, err, "holds no build ID")
}

func TestAPackagedBundleNeedsNoPointers(t *testing.T) {
	folder := folderWith(t, bundleID, goldenBytes(bundleID))
	_, err := NewStore(folder).Find("bbbbbbbb")
	wantAbsent(t, err)
	write(filepath.Join(folder, "packaged", bundleID), nil)
	equal(t, "the module", must(NewStore(folder).Find("bbbbbbbb")).Name(), "fs_b")
}
