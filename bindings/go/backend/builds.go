package backend

import (
	"context"
	"encoding/hex"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"symidx/index"
)

const (
	// Past this many, the builds that have no index are forgotten.
	maxBuilds = 1 << 16
	// How many times as long as RetryAfter a server's "not found" stands.
	serverPatience = 10
)

// openFile is an index that is mapped. One that is evicted is left to the garbage collector, since a call may be reading it.
type openFile struct {
	*index.File
	names  nameTable
	usedAt atomic.Uint64
}

// outcome has either an object or an error.
type outcome struct {
	file   *openFile
	object *index.Object
	name   string
	err    error
}

func (o outcome) hasLines() bool { return hasLines(o.object) }

func hasLines(object *index.Object) bool { return object != nil && object.Flags().Has(index.Lines) }

// build is one search for an index. Its fields are set before done is closed.
type build struct {
	done chan struct{}
	// previous is what callers get meanwhile, if this is a search for better.
	previous outcome
	outcome
	retryAt, askAt time.Time
}

func failed(err error) *build { return &build{previous: outcome{err: err}} }

func (search *build) isDone() bool {
	select {
	case <-search.done:
		return true
	default:
		return false
	}
}

func (search *build) wait(ctx context.Context) outcome {
	if search.done != nil && search.previous.object == nil && !search.isDone() {
		select {
		case <-search.done:
		case <-ctx.Done():
		}
	}
	switch {
	case search.isDone():
		return search.outcome
	case search.done == nil || search.previous.object != nil:
		return search.previous
	}
	return outcome{err: &miss{ReasonPending, "its index is being fetched"}}
}

// normalBuildID spells a build ID as a store does. What passes cannot lead out of a folder, or change a URL.
func normalBuildID(text string) (string, bool) {
	bytes, err := hex.DecodeString(text)
	return strings.ToLower(text), err == nil && len(bytes) >= 1 && len(bytes) <= 64
}

// search starts one, unless one is underway or its outcome still stands.
func (b *Backend) search(text string) *build {
	id, ok := normalBuildID(text)
	if !ok {
		return failed(&miss{reason: ReasonNoBuildID})
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.context.Err() != nil {
		return failed(index.ErrClosed)
	}
	last := b.builds[id]
	if last != nil && (!last.isDone() || last.hasLines() || time.Now().Before(last.retryAt)) {
		if last.file != nil {
			last.file.usedAt.Store(b.clock.Add(1))
		}
		return last
	}
	if len(b.builds) >= maxBuilds {
		for id, known := range b.builds {
			if known.isDone() && known.file == nil {
				delete(b.builds, id)
			}
		}
	}
	if len(b.builds) >= 2*maxBuilds {
		return failed(&miss{ReasonPending, "too many indexes are being sought"})
	}
	next := &build{done: make(chan struct{})}
	if last != nil {
		next.previous, next.askAt = last.outcome, last.askAt
	}
	b.builds[id] = next
	b.searches.Add(1)
	go func() {
		defer b.searches.Done()
		object, err := b.find(id, next)
		b.finish(id, next, object, err)
	}()
	return next
}

// find looks among the open bundles, in the stores, among the downloads and on the servers, until it has lines.
func (b *Backend) find(id string, search *build) (*index.Object, error) {
	b.lock.Lock()
	open := b.findOpen(id)
	b.lock.Unlock()
	if open.object != nil {
		return open.object, nil
	}
	best, err := b.store.Find(id)
	prefer := func(object *index.Object) {
		if object != nil && (best == nil || hasLines(object)) {
			best, object = object, best
		}
		if object != nil {
			object.File().Close()
		}
	}
	if !hasLines(best) {
		prefer(b.fetcher.cache.find(id))
	}
	if !hasLines(best) && len(b.fetcher.servers) > 0 {
		if time.Now().Before(search.askAt) {
			return best, search.previous.err
		}
		var fetched *index.Object
		if fetched, err = b.fetcher.fetch(b.context, id); reasonOf(err) == ReasonMissingSymbols {
			search.askAt = time.Now().Add(serverPatience * b.options.RetryAfter)
		}
		prefer(fetched)
	}
	return best, err
}

// findOpen finds a build's lines in an index that is open, as a module's are in its kernel's bundle.
func (b *Backend) findOpen(id string) outcome {
	for file := range b.files {
		if object := file.ObjectByBuildID(id); hasLines(object) {
			return outcome{file: file, object: object}
		}
	}
	return outcome{}
}

func (b *Backend) finish(id string, search *build, object *index.Object, err error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	defer close(search.done)
	search.retryAt = time.Now().Add(b.options.RetryAfter)
	found := b.findOpen(id)
	if found.object == nil && !hasLines(object) && b.files[search.previous.file] {
		found = search.previous
	}
	switch {
	case found.object == nil && object == nil:
		if search.err = err; err == nil {
			search.err = &miss{reason: ReasonMissingSymbols}
		}
		return
	case found.object == nil:
		found = outcome{file: &openFile{File: object.File()}, object: object}
		b.files[found.file] = true
	}
	found.name = found.object.Name()
	found.file.usedAt.Store(b.clock.Add(1))
	search.outcome = found
	if len(b.files) > b.options.MaxOpenIndexes {
		b.forget(b.filesByUse()[0])
	}
}

// filesByUse has the least recently used first.
func (b *Backend) filesByUse() []*openFile {
	files := make([]*openFile, 0, len(b.files))
	for file := range b.files {
		files = append(files, file)
	}
	sort.Slice(files, func(i, j int) bool { return files[i].usedAt.Load() < files[j].usedAt.Load() })
	return files
}

func (b *Backend) forget(file *openFile) {
	delete(b.files, file)
	b.names.clear(&file.names, true)
	for id, known := range b.builds {
		if known.file == file {
			delete(b.builds, id)
		}
	}
}

func (b *Backend) evictNames() {
	b.lock.Lock()
	defer b.lock.Unlock()
	for _, file := range b.filesByUse() {
		if b.names.bytes.Load() > b.names.limit && b.names.clear(&file.names, false) {
			b.names.evictions.Add(1)
		}
	}
}
