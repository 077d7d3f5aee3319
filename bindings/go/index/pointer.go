package index

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	pointerName    = "v1.bundle"
	maxPointerSize = 256
	maxBuildIDSize = 64
)

// follow opens the bundle that the pointer in a subfolder leads to, and returns the object that pick finds in it.
// It returns nil and no error if there is no pointer.
func (s *Store) follow(folder, subfolder string, pick func(bundle *File) *Object) (*Object, error) {
	path := filepath.Join(folder, subfolder, pointerName)
	id, err := readPointer(path)
	if isAbsent(err) {
		return nil, nil
	}
	if err != nil {
		if id = searchBundles(folder, pick); id == "" {
			return nil, err
		}
	}
	bundle, err := s.openSound(folder, id)
	if err != nil {
		return nil, err
	}
	if bundle != nil {
		if object := pick(bundle.file); object != nil {
			return object, nil
		}
		bundle.file.memory.discard()
	}
	return nil, about("follow", path, fmt.Errorf("it leads to bundle %s, which is gone or is another", id))
}

// packagedModule opens the module id, if a bundle that has no pointers for its modules has it.
func (s *Store) packagedModule(folder, id string) (*Object, error) {
	// Most folders have no such bundle.
	marks, _ := os.ReadDir(filepath.Join(folder, "packaged"))
	for _, mark := range marks {
		header, err := OpenUnchecked(indexPath(folder, mark.Name()))
		if err != nil {
			continue
		}
		hasIt := mark.Name() != id && header.ObjectByBuildID(id) != nil
		header.memory.discard()
		if !hasIt {
			continue
		}
		bundle, err := s.openSound(folder, mark.Name())
		if bundle == nil {
			return nil, err
		}
		return bundle.file.ObjectByBuildID(id), nil
	}
	return nil, nil
}

func readPointer(path string) (string, error) {
	file, _, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	line, err := io.ReadAll(io.LimitReader(file, maxPointerSize+1))
	if err != nil {
		return "", err
	}
	id, ok := normalBuildID(strings.TrimSpace(string(line)))
	if !ok || len(line) > maxPointerSize {
		return "", about("read", path, errors.New("it holds no build ID"))
	}
	return id, nil
}

// searchBundles stands in for a damaged pointer. It returns the ID of the first bundle that pick accepts, or "".
func searchBundles(folder string, pick func(bundle *File) *Object) string {
	// What cannot be listed or opened is not the bundle, and the pointer's own error is the one to report.
	entries, _ := os.ReadDir(filepath.Join(folder, "buildid"))
	for _, entry := range entries {
		file, err := OpenUnchecked(indexPath(folder, entry.Name()))
		if err != nil {
			continue
		}
		kernel := file.Main()
		isBundle := kernel.flags.Has(Kernel) && kernel.buildID == entry.Name() && pick(file) != nil
		file.memory.discard()
		if isBundle {
			return entry.Name()
		}
	}
	return ""
}

// normalBuildID spells a build ID as a store does. What passes cannot lead out of a folder.
func normalBuildID(text string) (string, bool) {
	bytes, err := hex.DecodeString(text)
	return hex.EncodeToString(bytes), err == nil && len(bytes) >= 1 && len(bytes) <= maxBuildIDSize
}

// isPlainRelease reports whether a release gets a folder. What passes cannot lead out of one.
func isPlainRelease(release string) bool {
	for i, c := range release {
		isAlphanumeric := '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !isAlphanumeric && (i == 0 || !strings.ContainsRune("._+-~", c)) {
			return false
		}
	}
	return release != "" && len(release) < 256
}
