// Package tier keeps the older records of a broker's logs in its region's object store, and reads them
// back. docs/tiering.md gives the rules, and log/object.go the format.
//
// Nothing but the store says what it holds. Objects never change, and one counts only as far as it agrees
// with the history of the log that asks. So leaders need no fence here: a deposed one's upload is either
// right or ignored.
//
// No read waits for the store. It answers from the cache, or starts a download and returns ErrPending.
package tier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxDownloads bounds the requests that reads have under way.
	maxDownloads = 16
	// maxSearches bounds the memory of searches by time, each of which decompresses whole batches.
	maxSearches = 2
	// warnEvery spaces the log's lines about one kind of failure.
	warnEvery = time.Minute
)

var (
	// ErrPending says to ask again once the shelf has called its wake.
	ErrPending = errors.New("the records are on their way from the object store")
	// ErrFailed is wrapped by the error of a read that the store did not satisfy. The shelf calls its wake
	// when another attempt is due. If the object is damaged or missing, the error wraps log.ErrCorrupt too.
	ErrFailed = errors.New("cannot read from the object store")
)

// Config is what a Tier works with.
type Config struct {
	Store objects.Store
	// Cluster is the group's id, which begins every key.
	Cluster    string
	CacheBytes int64
	Metrics    *metrics.Tier
	Logger     *slog.Logger
}

// Tier is one broker's use of the object store.
type Tier struct {
	cfg                 Config
	cache               cache
	downloads, searches chan struct{}

	ctx     context.Context
	cancel  func()
	working sync.WaitGroup

	mu     sync.Mutex
	warned map[metrics.StoreCall]time.Time
}

// New makes no request.
func New(cfg Config) *Tier {
	t := &Tier{
		cfg: cfg, cache: cache{limit: cfg.CacheBytes, entries: map[string]*entry{}}, warned: map[metrics.StoreCall]time.Time{},
		downloads: make(chan struct{}, maxDownloads), searches: make(chan struct{}, maxSearches),
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Close ends the downloads.
func (t *Tier) Close() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.working.Wait()
}

// CachedBytes is the memory that the cache holds.
func (t *Tier) CachedBytes() int64 { return t.cache.size() }

// download runs work in the background, once it has its turn.
func (t *Tier) download(work func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	t.working.Go(func() {
		t.downloads <- struct{}{}
		defer func() { <-t.downloads }()
		work(t.ctx)
	})
}

// note counts a call's failure, and returns it.
func (t *Tier) note(call metrics.StoreCall, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, log.ErrTruncated) {
		return err
	}
	t.cfg.Metrics.Failed(call)
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.warned[call]) >= warnEvery {
		t.warned[call] = time.Now()
		t.cfg.Logger.Warn("a call to the object store failed, and will be tried again", "call", call, "error", err)
	}
	return err
}

// The keys are <cluster id>/<topic id>/<partition>/<the object's name>.

func (t *Tier) root() string                         { return t.cfg.Cluster + "/" }
func (t *Tier) topicPrefix(id stream.TopicID) string { return t.root() + id.String() + "/" }
func (t *Tier) prefix(p stream.Partition) string {
	return fmt.Sprintf("%s%d/", t.topicPrefix(p.Topic), p.Index)
}

func (t *Tier) list(ctx context.Context, prefix string) ([]objects.Object, error) {
	listed, err := t.cfg.Store.List(ctx, prefix)
	return listed, t.note(metrics.StoreList, err)
}

func (t *Tier) delete(ctx context.Context, key string) error {
	return t.note(metrics.StoreDelete, t.cfg.Store.Delete(ctx, key))
}
