package index

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	systemStore = "/usr/lib/symidx"
	indexName   = "v1.symidx"
)

// Store finds indexes in folders that symidx has filled. It never builds, fetches or writes anything.
//
// Keep one for the life of the program, since it remembers which large indexes have passed their checksums.
type Store struct {
	folders []string
	checked checkedFiles
}

// NewStore returns a store of these folders, which need not exist yet.
func NewStore(folders ...string) *Store {
	return &Store{folders: append([]string(nil), folders...)}
}

// DefaultStore returns the store that the symidx command uses: the folders in SYMIDX_STORE, or else "symidx" in the
// user's cache folder and then /usr/lib/symidx.
func DefaultStore() *Store {
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("SYMIDX_STORE")) {
		if folder != "" {
			folders = append(folders, folder)
		}
	}
	if folders != nil {
		return NewStore(folders...)
	}
	for _, cache := range []string{os.Getenv("XDG_CACHE_HOME"), filepath.Join(homeFolder(), ".cache")} {
		if filepath.IsAbs(cache) {
			return NewStore(filepath.Join(cache, "symidx"), systemStore)
		}
	}
	return NewStore(systemStore)
}

// homeFolder also serves a system service, which has no HOME. Without cgo, os/user reads /etc/passwd.
func homeFolder() string {
	if home, err := os.UserHomeDir(); err == nil {
		return home
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return ""
}

// Folders returns the store's folders in a new slice.
func (s *Store) Folders() []string { return append([]string(nil), s.folders...) }

// Find opens the fullest sound index of a build ID, which is in hexadecimal, and returns the object with that ID.
// For a kernel module, that may be part of a bundle. The caller closes the object's File.
//
// If there is none, the error is ErrNotFound, and its text names any file that could not be used.
func (s *Store) Find(buildID string) (*Object, error) {
	id, ok := normalBuildID(buildID)
	if !ok {
		return nil, fmt.Errorf("%q is not a build ID, which is 1 to 64 bytes in hexadecimal", buildID)
	}
	var best choice
	for _, folder := range s.folders {
		best.consider(s.openSound(folder, id))
		best.consider(s.follow(folder, filepath.Join("buildid", id), func(bundle *File) *Object {
			return bundle.ObjectByBuildID(id)
		}))
		if best.object == nil || best.object.flags.Has(Relocatable) {
			best.consider(s.packagedModule(folder, id))
		}
	}
	return s.result(best, "build ID "+id)
}

// FindRelease opens the bundle of the kernel whose `uname -r` is release, and returns the kernel's object. It is
// otherwise as Find. Two builds can share a release, so prefer Find where the build ID is known.
func (s *Store) FindRelease(release string) (*Object, error) {
	var best choice
	for i := 0; i < len(s.folders) && best.object == nil && isPlainRelease(release); i++ {
		best.consider(s.follow(s.folders[i], filepath.Join("release", release), func(bundle *File) *Object {
			if kernel := bundle.Main(); kernel.release.Equal(release) {
				return kernel
			}
			return nil
		}))
	}
	if best.object != nil {
		// The earliest pointer says which build is meant, but another folder may have more of it.
		id := best.object.buildID
		best.object.file.memory.discard()
		return s.Find(id)
	}
	return s.result(best, fmt.Sprintf("kernel release %q", release))
}

func (s *Store) result(best choice, wanted string) (*Object, error) {
	if best.object != nil {
		return best.object, nil
	}
	where := strings.Join(s.folders, ", ")
	if len(s.folders) == 0 {
		where = "a store without folders"
	}
	return nil, &notFoundError{wanted + " in " + where, best.damage}
}

// openSound opens the main index of id in one folder. It returns nil and no error if there is no such file.
func (s *Store) openSound(folder, id string) (*Object, error) {
	file, info, err := open(indexPath(folder, id))
	if isAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	object := file.ObjectByBuildID(id)
	if err = s.checked.verify(file, info); err == nil && object == nil {
		err = about("open", file.path, errors.New("it is the index of another build"))
	}
	if err != nil {
		file.memory.discard()
		return nil, err
	}
	return object, nil
}

func indexPath(folder, id string) string { return filepath.Join(folder, "buildid", id, indexName) }

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// notFoundError is ErrNotFound, and wraps the first thing that was wrong with a file, if anything was.
type notFoundError struct {
	sought string
	damage error
}

func (e *notFoundError) Error() string {
	if e.damage == nil {
		return fmt.Sprintf("%v for %s", ErrNotFound, e.sought)
	}
	return fmt.Sprintf("%v for %s: %v", ErrNotFound, e.sought, e.damage)
}

func (e *notFoundError) Is(target error) bool { return target == ErrNotFound }
func (e *notFoundError) Unwrap() error        { return e.damage }
