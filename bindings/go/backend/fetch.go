package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"symidx/index"
)

const (
	maxDownloads   = 8
	maxPointerSize = 256
	// A server must send this much in each StallTimeout.
	progressSize = 100 << 10
	retries      = 2
)

var errAbsent = errors.New("not found")

// fetcher downloads indexes into the cache.
type fetcher struct {
	servers []*url.URL
	options *Options
	cache   *cache
	slots   chan struct{}

	lock sync.Mutex
	// underway has the indexes that are being downloaded, since many modules lead to one bundle.
	underway map[string]*download

	fetches, failures, bytes atomic.Uint64
}

type download struct {
	done chan struct{}
	err  error
}

// parseURLs reads a list as SYMIDX_URLS has it. A "file:" URL is a store folder.
func parseURLs(texts []string) (servers []*url.URL, folders []string, err error) {
	for position, text := range texts {
		if !strings.Contains(text, "://") && !strings.HasPrefix(text, "file:/") {
			text = "http://" + text
		}
		switch parsed, err := url.Parse(strings.TrimSuffix(strings.TrimRight(text, "/"), "/buildid")); {
		case err == nil && parsed.Scheme == "file":
			folders = append(folders, parsed.Path)
		case err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "" && !strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@"):
			servers = append(servers, parsed)
		default:
			// The text may hold a password.
			return nil, nil, fmt.Errorf("symidx: URL %d is not a valid http, https or file URL; percent-encode any password", position+1)
		}
	}
	return servers, folders, nil
}

func newFetcher(servers []*url.URL, options *Options) (f *fetcher, err error) {
	f = &fetcher{servers: servers, options: options, slots: make(chan struct{}, maxDownloads), underway: map[string]*download{}}
	if len(servers) > 0 {
		f.cache, err = openCache(options.CacheFolder, options.CacheSize)
	}
	return f, err
}

// fetch asks each server in turn, until one has lines.
func (f *fetcher) fetch(ctx context.Context, id string) (best *index.Object, failure error) {
	var asked []string
	for _, server := range f.servers {
		shown := server.Scheme + "://" + server.Host + server.Path
		object, err := f.fetchFrom(ctx, server, id)
		switch {
		case hasLines(object):
			return object, nil
		case object != nil:
			best = object
		case errors.Is(err, errAbsent):
			asked = append(asked, fmt.Sprintf("%s (%v)", shown, err))
		default:
			f.failures.Add(1)
			if reason := reasonOf(err); failure == nil {
				if reason != ReasonBuildIDMismatch {
					reason = ReasonFetchError
				}
				failure = &miss{reason, fmt.Sprintf("%s, asked for build ID %s: %v", shown, id, err)}
			}
		}
	}
	if failure == nil {
		failure = fmt.Errorf("build ID %s is in no store and not at %s", id, strings.Join(asked, ", "))
	}
	return best, failure
}

func (f *fetcher) fetchFrom(ctx context.Context, server *url.URL, id string) (*index.Object, error) {
	holder, err := id, f.downloadOnce(ctx, server, id)
	if errors.Is(err, errAbsent) {
		var pointer strings.Builder
		if err = f.get(ctx, server.JoinPath("buildid", id, pointerName), maxPointerSize, func() (io.Writer, error) {
			pointer.Reset()
			return &pointer, nil
		}); err != nil {
			return nil, err
		}
		var ok bool
		if holder, ok = normalBuildID(strings.TrimSpace(pointer.String())); !ok {
			return nil, errors.New("its pointer holds no build ID")
		}
		// The bundle may have come for another module.
		if object := f.cache.follow(id, holder); object != nil {
			return object, nil
		}
		err = f.downloadOnce(ctx, server, holder)
	}
	if err != nil {
		return nil, err
	}
	if object := f.cache.follow(id, holder); object != nil {
		return object, nil
	}
	return nil, &miss{ReasonBuildIDMismatch, "sent a bundle that lacks it"}
}

func (f *fetcher) downloadOnce(ctx context.Context, server *url.URL, id string) error {
	address := server.JoinPath("buildid", id, indexName)
	f.lock.Lock()
	running, isFollower := f.underway[address.String()]
	if !isFollower {
		running = &download{done: make(chan struct{})}
		f.underway[address.String()] = running
	}
	f.lock.Unlock()
	if !isFollower {
		running.err = f.download(ctx, address, id)
		f.lock.Lock()
		delete(f.underway, address.String())
		f.lock.Unlock()
		close(running.done)
	}
	<-running.done
	return running.err
}

// download puts an index into the cache, once every byte of it has been checked.
func (f *fetcher) download(ctx context.Context, address *url.URL, id string) error {
	var temporary *os.File
	discard := func() {
		if temporary != nil {
			temporary.Close()
			os.Remove(temporary.Name())
		}
	}
	defer discard()
	err := f.get(ctx, address, f.options.CacheSize, func() (writer io.Writer, err error) {
		discard()
		temporary, err = f.cache.temporaryFile()
		return temporary, err
	})
	if err == nil {
		err = temporary.Close()
	}
	if err != nil {
		return err
	}
	file, err := index.Open(temporary.Name())
	if err != nil {
		return fmt.Errorf("sent a bad index: %w", errors.Unwrap(err))
	}
	defer file.Close()
	if file.Main().BuildID() != id {
		return &miss{ReasonBuildIDMismatch, "sent the index of another build"}
	}
	return f.cache.add(temporary.Name(), id)
}

// get tries again after a 5xx status or a broken connection. Each try starts a new output.
func (f *fetcher) get(ctx context.Context, address *url.URL, limit int64, output func() (io.Writer, error)) error {
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for tries := 0; ; tries++ {
		if mayRetry, err := f.try(ctx, address, limit, output); !mayRetry || tries == retries {
			return err
		}
	}
}

func (f *fetcher) try(parent context.Context, address *url.URL, limit int64, output func() (io.Writer, error)) (mayRetry bool, err error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	watchdog := time.AfterFunc(f.options.StallTimeout, cancel)
	defer watchdog.Stop()
	broken := func(err error) (bool, error) {
		// Its message has the URL, with the user's name.
		var withURL *url.Error
		if errors.As(err, &withURL) {
			err = withURL.Err
		}
		if ctx.Err() != nil && parent.Err() == nil {
			err = fmt.Errorf("sent under 100 KiB in %v", f.options.StallTimeout)
		}
		return ctx.Err() == nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return broken(err)
	}
	response, err := f.options.Client.Do(request)
	if err != nil {
		return broken(err)
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("sent over %d bytes, which is the limit", limit)
	switch status := response.StatusCode; {
	// S3 answers 403 for a missing file, if the bucket may not be listed.
	case status == http.StatusNotFound || status == http.StatusGone || status == http.StatusForbidden:
		// A connection is used again only if its last answer was read.
		_, _ = io.CopyN(io.Discard, response.Body, progressSize)
		return false, fmt.Errorf("%w: HTTP status %d", errAbsent, status)
	case status != http.StatusOK:
		return status >= 500, fmt.Errorf("HTTP status %d", status)
	case response.ContentLength > limit:
		return false, tooLarge
	}
	writer, err := output()
	if err != nil {
		return false, err
	}
	for size := int64(0); ; watchdog.Reset(f.options.StallTimeout) {
		count, err := io.CopyN(writer, response.Body, progressSize)
		switch size += count; {
		case size > limit:
			return false, tooLarge
		case err == io.EOF:
			f.fetches.Add(1)
			f.bytes.Add(uint64(size))
			return false, nil
		case err != nil:
			return broken(err)
		}
	}
}
