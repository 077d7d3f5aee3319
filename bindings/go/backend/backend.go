// Package backend symbolizes the addresses that agents have normalized, in pure Go.
//
// It finds each build's index in stores and on static servers, checks what it downloads, and keeps a bounded cache of
// files, of open indexes and of names. It builds no index. Everything here is safe for concurrent use.
//
// A FileOffset has the fields of the agent's symidx.FileOffset, so JSON or gob carries one to the other. A call waits
// for its downloads. If its context ends first, they go on, and their addresses get "pending". Eight run at once, so a
// server that stalls delays every new build. Processes may share a cache folder.
//
// A frame names one of several folded functions, and does not list the others. In a Stack, its caller picks that one.
package backend

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"symidx/index"
)

// Options says how a Backend works. The zero value gives the defaults.
type Options struct {
	// Store lists store folders, which are only read. If it is nil, they are the symidx command's.
	Store []string
	// URLs name web servers that serve a store folder. One may hold a user name and a password.
	// If it is nil, they are those in SYMIDX_URLS.
	URLs []string
	// Client makes the requests; by default, http.DefaultClient.
	Client *http.Client
	// StallTimeout gives up on a server that sends under 100 KiB in this time; 90 seconds by default.
	StallTimeout time.Duration
	// CacheFolder gets a folder "symidx-backend" for the downloads. By default it is the user's cache folder.
	CacheFolder string
	// CacheSize is the most bytes that the downloads take there, and so that one may have; 2 GiB by default.
	CacheSize int64
	// MaxOpenIndexes is how many indexes stay mapped; 256 by default. A kernel's bundle is one.
	MaxOpenIndexes int
	// MemoryBudget is the bytes that the cache of names may take; 128 MiB by default.
	// It allows for the garbage collector's default, which lets the heap grow to twice what is in use.
	MemoryBudget int64
	// RetryAfter is how long a miss, or an index without lines, stands before better is sought; a minute by default.
	// Servers that had nothing better are left alone ten times as long.
	RetryAfter time.Duration
	// Demangle is given each function's name once, from any goroutine. If it is nil, names stay mangled.
	Demangle func(name string) string
}

// Backend symbolizes normalized addresses. Keep one for the life of the program.
type Backend struct {
	options Options
	store   *index.Store
	fetcher *fetcher
	names   names
	// stop ends the searches that are underway.
	context  context.Context
	stop     context.CancelFunc
	searches sync.WaitGroup

	lock   sync.Mutex
	builds map[string]*build
	files  map[*openFile]bool
	clock  atomic.Uint64

	hits, misses atomic.Uint64
}

// New makes a Backend. It opens nothing yet.
func New(options Options) (*Backend, error) {
	if options.StallTimeout < 0 || options.CacheSize < 0 || options.MaxOpenIndexes < 0 || options.MemoryBudget < 0 || options.RetryAfter < 0 {
		return nil, errors.New("symidx: a limit is negative")
	}
	fill(&options.Client, http.DefaultClient)
	fill(&options.StallTimeout, 90*time.Second)
	fill(&options.CacheSize, 2<<30)
	fill(&options.MaxOpenIndexes, 256)
	fill(&options.MemoryBudget, 128<<20)
	fill(&options.RetryAfter, time.Minute)
	if options.Store == nil {
		options.Store = index.DefaultStore().Folders()
	}
	if options.URLs == nil {
		options.URLs = strings.Fields(os.Getenv("SYMIDX_URLS"))
	}
	servers, folders, err := parseURLs(options.URLs)
	if err != nil {
		return nil, err
	}
	b := &Backend{options: options, builds: map[string]*build{}, files: map[*openFile]bool{}}
	b.store = index.NewStore(append(folders, options.Store...)...)
	b.names.limit, b.names.demangle = options.MemoryBudget/8*3, options.Demangle
	if b.fetcher, err = newFetcher(servers, &b.options); err != nil {
		return nil, err
	}
	b.context, b.stop = context.WithCancel(context.Background())
	return b, nil
}

func fill[T comparable](option *T, byDefault T) {
	var zero T
	if *option == zero {
		*option = byDefault
	}
}

// Close ends the downloads and lets go of the indexes. It may be repeated. Later calls give index.ErrClosed.
func (b *Backend) Close() error {
	b.lock.Lock()
	b.stop()
	b.lock.Unlock()
	b.searches.Wait()
	b.lock.Lock()
	defer b.lock.Unlock()
	var err error
	for file := range b.files {
		b.forget(file)
		if closing := file.Close(); err == nil {
			err = closing
		}
	}
	return err
}

// Counters says what a Backend has done, and what it holds. The counts of events only ever rise.
type Counters struct {
	// Hits and Misses count the answers that had a name, and the others.
	Hits, Misses uint64
	// Fetches, FailedFetches and FetchedBytes count downloads. "Not found" is no failure.
	Fetches, FailedFetches, FetchedBytes uint64
	// OpenIndexes is how many are mapped now.
	OpenIndexes uint64
	// NameBytes is the size of the cache of names now, and NameEvictions counts the times that an index's were forgotten.
	NameBytes, NameEvictions uint64
}

// Counters reads the counters.
func (b *Backend) Counters() Counters {
	b.lock.Lock()
	defer b.lock.Unlock()
	return Counters{
		Hits:          b.hits.Load(),
		Misses:        b.misses.Load(),
		Fetches:       b.fetcher.fetches.Load(),
		FailedFetches: b.fetcher.failures.Load(),
		FetchedBytes:  b.fetcher.bytes.Load(),
		OpenIndexes:   uint64(len(b.files)),
		NameBytes:     uint64(b.names.bytes.Load()),
		NameEvictions: b.names.evictions.Load(),
	}
}
