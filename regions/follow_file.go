package regions

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"
)

// lookEvery is how often the file is read. A change counts once two looks agree, so that one in the
// middle of a copy does not.
const lookEvery = time.Second

// FollowFile takes up each version of the file until ctx ends. One that is refused is tried again, since
// the reason may pass.
func (t *Topology) FollowFile(ctx context.Context, path string, logger *slog.Logger) {
	look := fileLook{t: t, path: path, logger: logger}
	for {
		select {
		// On the second, so that it shares a wake-up with the links' heartbeats.
		case <-time.After(time.Until(time.Now().Truncate(lookEvery).Add(lookEvery))):
			look.again()
		case <-ctx.Done():
			return
		}
	}
}

type fileLook struct {
	t      *Topology
	path   string
	logger *slog.Logger

	seen []byte
	// settled is set once seen has been taken up, or can never be.
	settled bool
}

func (l *fileLook) again() {
	data, err := readFile(l.path)
	switch {
	case err != nil:
		l.seen, l.settled = nil, false
		l.refuse(err)
		return
	case !bytes.Equal(data, l.seen):
		l.seen, l.settled = data, false
		return
	case l.settled:
		return
	}
	next, err := Parse(data, l.path)
	l.settled = err != nil
	before := l.t.Now()
	if err == nil {
		err = l.t.TakeUp(next)
	}
	if err != nil {
		l.refuse(err)
		return
	}
	if l.settled = true; !reflect.DeepEqual(before.Regions, next.Regions) {
		was, is := before.serverNames(), next.serverNames()
		l.logger.Info("took up the configuration's list of servers", "added", without(is, was), "removed", without(was, is))
	}
	if keys := strings.Join(l.t.awaitingRestart(next), ", "); keys == "" {
		l.t.follower.unapplied.Store(nil)
	} else if l.note("it needs a restart for the changes to " + keys) {
		l.logger.Warn("the configuration has changes that need a restart", "keys", keys)
	}
}

func (l *fileLook) refuse(err error) {
	if l.note("it has refused its changed file: " + err.Error()) {
		l.logger.Error("cannot take up the changed configuration, so the old one stays", "reason", err)
	}
}

// note reports whether the trouble is news.
func (l *fileLook) note(trouble string) bool {
	old := l.t.follower.unapplied.Swap(&trouble)
	return old == nil || *old != trouble
}

// awaitingRestart names the keys in which next differs from what the server started with.
func (t *Topology) awaitingRestart(next *Topology) (keys []string) {
	store := func(t *Topology) *ObjectStore {
		for _, r := range t.Regions {
			if slices.ContainsFunc(r.Brokers, func(b Broker) bool { return b.Name == t.follower.name }) {
				return r.ObjectStore
			}
		}
		return nil
	}
	later := *next
	later.follower = t.follower
	for key, pair := range map[string][2]any{
		"policy": {t.Policy, next.Policy}, "webhooks": {t.Webhooks, next.Webhooks}, "security": {t.Security, next.Security},
		"mirroring": {t.Mirroring, next.Mirroring}, "object_store": {store(t), store(&later)},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// unapplied says why a server does not run on all of its file. It is empty if it does.
func (t *Topology) unapplied() string {
	if t.follower != nil {
		if trouble := t.follower.unapplied.Load(); trouble != nil {
			return *trouble
		}
	}
	return ""
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}
