package broker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// Tails are looked at after each change in etcd, but no more often than the first, and as often as the second.
	sweepPause, sweepEvery = 250 * time.Millisecond, time.Minute
	// maxTailReads bounds the requests at once for a tail's batches, and maxCensuses those for readers.
	maxTailReads, maxCensuses = 32, 4
)

// sweepTails deletes the tails that salvage has finished with, and those that have expired.
func (b *broker) sweepTails(ctx context.Context) {
	for failing := false; ; {
		v := b.metadata.View()
		listed, _, err := b.logs.Tails()
		for _, t := range listed {
			if err == nil && ctx.Err() == nil && decide.Disposable(v.View, v.TopicOf(t.Partition()), t, time.Now()) {
				if err = b.logs.DeleteTail(t); err == nil {
					b.Logger.Info("deleted a tail", "topic", t.Topic, "partition", t.Index, "from", t.From, "records", t.Records())
				}
			}
		}
		if err != nil && !failing {
			b.Logger.Warn("cannot sweep the tails", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(sweepPause):
		case <-ctx.Done():
		}
		if !metadata.Pause(ctx, v, sweepEvery) {
			return
		}
	}
}

func listTails(s *session, _ *http.Request) (any, error) {
	listed, unreadable, err := s.logs.Tails()
	return tails.Listing{Tails: listed, Unreadable: unreadable}, err
}

// sendTail leaves it to the reader to notice batches that are damaged or missing.
func (b *broker) sendTail(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 4<<10)
	batches, err := b.openTail(r)
	if err != nil {
		serve.Fail(w, err)
		return
	}
	defer batches.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = io.Copy(serve.Streaming(w), batches)
}

func (b *broker) openTail(r *http.Request) (io.ReadCloser, error) {
	var at tails.Place
	if err := serve.Decode(r, &at); err != nil {
		return nil, err
	}
	s := b.serving.Load()
	if s == nil {
		return nil, serve.Refuse(http.StatusServiceUnavailable, "%s has not registered with etcd yet", b.Name)
	}
	p := stream.Partition{Topic: at.Topic, Index: at.Index}
	switch _, run, err := s.logs.TailRun(p, at.Name, at.From); {
	case errors.Is(err, log.ErrNoTail):
		return nil, serve.Refuse(http.StatusNotFound, "%s has no tail %.100q with offset %d", b.Name, at.Name, at.From)
	case !run.Offloaded:
		return s.logs.OpenTail(p, at.Name, at.From)
	case s.tier == nil:
		return nil, serve.Refuse(http.StatusServiceUnavailable, "the tail is in the object store, and %s has no object_store in its configuration", b.Name)
	default:
		batches, err := s.tier.Open(r.Context(), p, stream.Run{Epoch: run.Epoch, From: at.From, To: run.To})
		if err != nil {
			return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
		}
		return io.NopCloser(batches), nil
	}
}

// countReaders finds the groups that had read stranded records, by the commits that they made.
func (b *broker) countReaders(s *session, r *http.Request) (any, error) {
	var spans []tails.Span
	if err := serve.Decode(r, &spans); err != nil {
		return nil, err
	}
	if len(spans) > tails.MaxSpans {
		return nil, serve.Refuse(http.StatusBadRequest, "ask about at most %d spans at once, not %d", tails.MaxSpans, len(spans))
	}
	spansOf, highest := make(map[stream.Partition][]int), make([]map[string]stream.Offset, len(spans))
	for i, span := range spans {
		p := stream.Partition{Topic: span.Topic, Index: span.Index}
		spansOf[p], highest[i] = append(spansOf[p], i), make(map[string]stream.Offset)
	}
	note := func(c group.Commit) {
		for _, i := range spansOf[c.Partition] {
			if spans[i].Read(c.Offset, c.Term) {
				highest[i][c.Group] = max(highest[i][c.Group], c.Offset)
			}
		}
	}

	var census tails.Census
	if offsets := b.metadata.View().Topic(stream.OffsetsTopic); offsets != nil {
		for i := range int32(offsets.Partitions()) {
			if l, err := s.replicas.Leader(stream.Partition{Topic: offsets.ID, Index: i}); err == nil && group.Commits(r.Context(), l, note) == nil {
				census.Led = append(census.Led, i)
			}
		}
	}
	if err := commitsInTails(s.logs, note); err != nil {
		return nil, err
	}
	for _, groups := range highest {
		var found []decide.Reader
		for name, offset := range groups {
			found = append(found, decide.Reader{Group: name, Offset: offset})
		}
		census.Readers = append(census.Readers, decide.Readers{}.With(decide.Readers{Groups: found}))
	}
	return census, nil
}

func commitsInTails(logs *log.Store, each func(group.Commit)) error {
	listed, _, err := logs.Tails()
	if err != nil {
		return err
	}
	for _, t := range listed {
		if t.Topic != stream.OffsetsTopic {
			continue
		}
		history := group.History{Each: each}
		for _, run := range t.Runs {
			batches, err := logs.OpenTail(t.Partition(), t.Name, run.From)
			if err != nil {
				return err
			}
			err = tails.Scan(batches, run.Run, func(_ batch.Header, b []byte) error { return history.Add(b) })
			if err = errors.Join(err, batches.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}
