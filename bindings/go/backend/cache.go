package backend

import (
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strings"
	"sync"
	"time"

	"symidx/index"
)

const (
	indexName       = "v1.symidx"
	pointerName     = "v1.bundle"
	temporaryPrefix = ".download-"
	// A temporary file that has not grown for this long is one that a killed process left.
	abandonedAfter = time.Hour
)

// cache is a folder of downloads, laid out as a store. A file's modification time is that of its last opening.
// Several processes may share one: each file appears by a rename, and a mapped one outlasts its removal.
//
// A nil cache has nothing.
type cache struct {
	folder string
	limit  int64
	store  *index.Store

	lock sync.Mutex
	// size is what the last trim found, and what this process has added since.
	size int64
}

func openCache(parent string, limit int64) (c *cache, err error) {
	if parent == "" {
		parent, err = os.UserCacheDir()
	}
	// With a folder of its own, it can never remove what somebody has put into a store.
	c = &cache{folder: filepath.Join(parent, "symidx-backend"), limit: limit}
	if err == nil {
		err = os.MkdirAll(c.folder, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("symidx: downloads need a CacheFolder: %w", err)
	}
	c.store = index.NewStore(c.folder)
	c.trim("")
	return c, nil
}

func (c *cache) path(id, name string) string { return filepath.Join(c.folder, "buildid", id, name) }

// find gives nil for what is absent or damaged, which is then fetched again.
func (c *cache) find(id string) *index.Object {
	if c == nil {
		return nil
	}
	object, _ := c.store.Find(id)
	if now := time.Now(); object != nil {
		// A failure only makes it go sooner.
		_ = os.Chtimes(object.File().Path(), now, now)
	}
	return object
}

// follow finds id in the index of holder, and remembers that it is there.
func (c *cache) follow(id, holder string) *index.Object {
	main := c.find(holder)
	if main == nil || id == holder {
		return main
	}
	object := main.File().ObjectByBuildID(id)
	if object == nil {
		main.File().Close()
	} else if temporary, err := c.temporaryFile(); err == nil {
		// Without the pointer, the server is asked for it again.
		defer os.Remove(temporary.Name())
		_, err = fmt.Fprintln(temporary, holder)
		if temporary.Close() == nil && err == nil {
			_ = place(temporary.Name(), c.path(id, pointerName))
		}
	}
	return object
}

func (c *cache) temporaryFile() (*os.File, error) {
	// Somebody may have emptied the user's cache.
	if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(c.folder, temporaryPrefix)
}

func place(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func (c *cache) add(temporary, id string) error {
	c.lock.Lock()
	defer c.lock.Unlock()
	info, err := os.Stat(temporary)
	if err == nil {
		err = place(temporary, c.path(id, indexName))
	}
	if err != nil {
		return err
	}
	if c.size += info.Size(); c.size > c.limit {
		c.trim(id)
	}
	return nil
}

// trim removes the indexes that were opened longest ago, but never that of spared. What cannot be removed stays.
func (c *cache) trim(spared string) {
	type stored struct {
		id string
		os.FileInfo
	}
	var indexes []stored
	var others []string
	c.size = 0
	builds, _ := os.ReadDir(filepath.Join(c.folder, "buildid"))
	for _, build := range builds {
		if info, err := os.Stat(c.path(build.Name(), indexName)); err == nil {
			indexes = append(indexes, stored{build.Name(), info})
			c.size += info.Size()
		} else {
			others = append(others, build.Name())
		}
	}
	sort.Slice(indexes, func(i, j int) bool { return indexes[i].ModTime().Before(indexes[j].ModTime()) })
	// It leaves some room, so that the folder is not read again at each download.
	isOver := c.size > c.limit
	for _, old := range indexes {
		if isOver && c.size > c.limit-c.limit/16 && old.id != spared && os.Remove(c.path(old.id, indexName)) == nil {
			c.size -= old.Size()
			others = append(others, old.id)
		}
	}
	for _, id := range others {
		pointer, _ := os.ReadFile(c.path(id, pointerName))
		holder, _ := normalBuildID(strings.TrimSpace(string(pointer)))
		if _, err := os.Stat(c.path(holder, indexName)); err != nil {
			os.Remove(c.path(id, pointerName))
			os.Remove(c.path(id, ""))
		}
	}
	entries, _ := os.ReadDir(c.folder)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), temporaryPrefix) && time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(filepath.Join(c.folder, entry.Name()))
		}
	}
}
