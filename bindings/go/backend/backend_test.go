package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"symidx/index"
)

const (
	goldenStore = "../../../tests/golden/v1/store"
	kernelID    = "11111111"
	programID   = "22222222"
	inKernel    = "NOTE shapes.h:13, SPAN shapes.h:17, VFS_READ vmlinux.c:12"
	inProgram   = "MEASURE_THE_SHAPES_AREA program.c:17"
)

var (
	ofKernel  = FileOffset{BuildID: kernelID, Origin: "vfs_read", Offset: 4, Kind: Instruction}
	ofProgram = FileOffset{BuildID: programID, LinkAddress: 0x11d8, Kind: Instruction}
	ofModules = []FileOffset{{BuildID: "aaaaaaaa", Origin: ".text", Offset: 4}, {BuildID: "BBBBBBBB", Origin: ".text", Offset: 4}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// server serves the golden store, except where override answers.
type server struct {
	*httptest.Server
	lock  sync.Mutex
	paths []string
}

func serve(t *testing.T, override func(http.ResponseWriter, *http.Request) bool) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		s.lock.Lock()
		s.paths = append(s.paths, request.URL.Path)
		s.lock.Unlock()
		if override == nil || !override(writer, request) {
			http.FileServer(http.Dir(goldenStore)).ServeHTTP(writer, request)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) count(part string) int {
	s.lock.Lock()
	defer s.lock.Unlock()
	return strings.Count(strings.Join(s.paths, " "), part)
}

func open(t *testing.T, options Options) *Backend {
	options.Store, options.URLs = append([]string{}, options.Store...), append([]string{}, options.URLs...)
	fill(&options.CacheFolder, t.TempDir())
	options.Demangle = strings.ToUpper
	b := must(New(options))
	t.Cleanup(func() { b.Close() })
	return b
}

func describe(frames []Frame) (texts []string) {
	for _, frame := range frames {
		var calls []string
		for _, call := range append(frame.Inlined, frame.Call) {
			calls = append(calls, fmt.Sprintf("%s %s:%d", call.Name, filepath.Base(call.File), call.Line))
		}
		if frame.Reason != "" {
			calls = []string{string(frame.Reason)}
		}
		texts = append(texts, strings.Join(calls, ", "))
	}
	return texts
}

func ask(b *Backend, offsets ...FileOffset) []string {
	return describe(must(b.Symbolize(context.Background(), offsets)))
}

func goldenBytes(id string) []byte {
	return must(os.ReadFile(filepath.Join(goldenStore, "buildid", id, indexName)))
}

func TestEachWayToGiveAnAddress(t *testing.T) {
	b := open(t, Options{Store: []string{goldenStore}})
	equal(t, ask(b,
		FileOffset{BuildID: programID, Offset: 0x11d8},
		FileOffset{BuildID: programID, Offset: 0x11cc, LinkAddress: 0x11d1},
		FileOffset{BuildID: programID, Offset: 0x11d0, Kind: Return},
		FileOffset{BuildID: programID, Offset: 1 << 40},
		ofKernel,
		FileOffset{BuildID: kernelID, Origin: ".text", Offset: 1 << 40},
		FileOffset{BuildID: kernelID, Origin: "absent"},
		FileOffset{BuildID: "../22222222"},
		FileOffset{Reason: "process_exited"},
		FileOffset{BuildID: "0123"},
	), []string{
		inProgram, "MEASURE_THE_SHAPES_AREA program.c:16", "unknown_address", "invalid_file_offset", inKernel,
		"unknown_address", "missing_component", "no_build_id", "process_exited", "missing_symbols",
	})
	frame := must(b.Symbolize(context.Background(), []FileOffset{ofKernel}))[0]
	equal(t, []string{frame.Module, frame.MangledName}, []string{"vmlinux", "vfs_read"})
	equal(t, []uint64{b.Counters().Hits, b.Counters().Misses}, []uint64{4, 7})
	b.Close()
	_, err := b.Symbolize(context.Background(), []FileOffset{ofKernel})
	equal(t, errors.Is(err, index.ErrClosed), true)
	equal(t, b.Counters().NameBytes, 0)
}

func TestDownloadsAreMadeOnceAndOutlastTheProcess(t *testing.T) {
	s, cache := serve(t, nil), t.TempDir()
	all := append([]FileOffset{ofProgram, {BuildID: "0123"}}, ofModules...)
	want := ask(open(t, Options{Store: []string{goldenStore}}), all...)
	equal(t, strings.Count(strings.Join(want, " "), ".c:"), 3)
	b := open(t, Options{URLs: []string{strings.TrimPrefix(s.URL, "http://") + "/"}, CacheFolder: cache})
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			equal(t, ask(b, all...), want)
		}()
	}
	group.Wait()
	equal(t, ask(b, ofKernel), []string{inKernel})
	equal(t, []int{s.count(kernelID), s.count(programID), s.count("0123"), int(b.Counters().OpenIndexes)}, []int{1, 1, 2, 2})

	damaged := filepath.Join(cache, "symidx-backend/buildid", programID, indexName)
	b.Close()
	equal(t, os.WriteFile(damaged, goldenBytes(programID)[:100], 0o600), nil)
	equal(t, ask(open(t, Options{URLs: []string{s.URL}, CacheFolder: cache}), all...), want)
	equal(t, []int{s.count(kernelID), s.count(programID), s.count("aaaaaaaa")}, []int{1, 2, 2})
}

func TestWhatABadServerSendsIsNeitherUsedNorKept(t *testing.T) {
	sound := goldenBytes(programID)
	flipped := append([]byte{}, sound...)
	flipped[len(flipped)-9] ^= 1
	send := func(bytes []byte) http.HandlerFunc {
		return func(writer http.ResponseWriter, _ *http.Request) { _, _ = writer.Write(bytes) }
	}
	pointTo := func(text string) http.HandlerFunc {
		return func(writer http.ResponseWriter, request *http.Request) {
			switch {
			case strings.HasSuffix(request.URL.Path, pointerName):
				fmt.Fprintln(writer, text)
			case strings.Contains(request.URL.Path, kernelID):
				send(goldenBytes(kernelID))(writer, request)
			default:
				writer.WriteHeader(http.StatusForbidden)
			}
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"fetch_error: fails its checksum":        send(flipped),
		"fetch_error: truncated":                 send(sound[:len(sound)/2]),
		"fetch_error: not a symidx index":        send([]byte("<html>")),
		"fetch_error: sent over":                 send(make([]byte, 1<<21)),
		"fetch_error: holds no build ID":         pointTo("../x"),
		"build_id_mismatch: bundle that lacks":   pointTo(kernelID),
		"build_id_mismatch: of another build":    send(goldenBytes(kernelID)),
		"missing_symbols: HTTP status 403":       pointTo("0123"),
		"fetch_error: HTTP status 503":           func(writer http.ResponseWriter, _ *http.Request) { writer.WriteHeader(503) },
		"fetch_error: sent under 100 KiB in 1s":  func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() },
		"fetch_error: asked for build ID 222222": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		want, handler := want, handler
		t.Run(want, func(t *testing.T) {
			bad := serve(t, func(writer http.ResponseWriter, request *http.Request) bool {
				name, password, _ := request.BasicAuth()
				equal(t, name+":"+password, "hidden:s@cret")
				handler(writer, request)
				return true
			})
			options := Options{URLs: []string{strings.Replace(bad.URL, "//", "//hidden:s%40cret@", 1)}, CacheFolder: t.TempDir(), CacheSize: 1 << 20}
			if strings.HasSuffix(want, "1s") {
				options.StallTimeout = time.Second
			}
			frame := must(open(t, options).Symbolize(context.Background(), []FileOffset{ofProgram}))[0]
			reason, detail, _ := strings.Cut(want, ": ")
			if string(frame.Reason) != reason || !strings.Contains(frame.Detail, detail) || strings.Contains(frame.Detail, "hidden") || strings.Contains(frame.Detail, "cret") {
				t.Errorf("%+v", frame)
			}
			for _, pattern := range []string{"*/.download-*", "*/buildid/" + programID} {
				equal(t, must(filepath.Glob(filepath.Join(options.CacheFolder, pattern))), nil)
			}
			options.URLs = append(options.URLs, serve(t, nil).URL)
			equal(t, ask(open(t, options), ofProgram), []string{inProgram})
		})
	}
}

func TestAMistypedURLIsRefusedAndNotShown(t *testing.T) {
	for _, text := range []string{"http://me:12/secret@host", "http://me:secret#@host", "ftp://secret", "http://me:secret"} {
		if _, err := New(Options{URLs: []string{text}}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestACallThatEndsLeavesItsDownloadRunningAndAFailureIsTriedAgain(t *testing.T) {
	answer := make(chan int)
	s := serve(t, func(writer http.ResponseWriter, request *http.Request) bool {
		status := <-answer
		writer.WriteHeader(status)
		_, _ = writer.Write(goldenBytes(programID))
		return true
	})
	b := open(t, Options{URLs: []string{s.URL}, RetryAfter: time.Nanosecond})
	ended, end := context.WithCancel(context.Background())
	end()
	equal(t, describe(must(b.Symbolize(ended, []FileOffset{ofProgram}))), []string{"pending"})
	answer <- http.StatusUnauthorized
	b.searches.Wait()
	go func() { answer <- http.StatusOK }()
	equal(t, ask(b, ofProgram), []string{inProgram})
	equal(t, []uint64{b.Counters().Fetches, b.Counters().FailedFetches}, []uint64{1, 1})
}

func TestEachCacheStaysWithinItsBound(t *testing.T) {
	s, cache := serve(t, nil), t.TempDir()
	size := int64(len(goldenBytes(programID)) + len(goldenBytes(kernelID)) - 1)
	b := open(t, Options{URLs: []string{s.URL}, CacheFolder: cache, CacheSize: size, MaxOpenIndexes: 1, MemoryBudget: 1000})
	for round := 1; round <= 3; round++ {
		equal(t, ask(b, ofModules[0], ofKernel)[1], inKernel)
		equal(t, ask(b, ofProgram), []string{inProgram})
		equal(t, must(filepath.Glob(cache+"/*/buildid/*")), []string{filepath.Join(cache, "symidx-backend/buildid", programID)})
		counters := b.Counters()
		equal(t, counters.OpenIndexes == 1 && counters.NameBytes < 500 && counters.NameEvictions >= uint64(round), true)
	}
}
