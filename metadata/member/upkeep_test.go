package member

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var filler = strings.Repeat("x", 256<<10)

func (c *cluster) size(i int) (size int64) {
	c.through(i, func(ctx context.Context, client *clientv3.Client) error {
		status, err := client.Status(ctx, client.Endpoints()[0])
		if err == nil {
			size = status.DbSize
		}
		return err
	})
	return size
}

func TestMembersDefragmentInTurnAndSpareTheQuorum(t *testing.T) {
	c := newCluster(t, 3)
	c.limits = limits{quota: 64 << 20, waste: 1 << 20, every: 100 * time.Millisecond}
	c.start(0, 1, 2)
	c.put(0, "kept")
	c.expect(2, "kept")
	c.stop(2)
	for range 12 {
		c.put(0, filler)
	}
	c.put(0, "kept")
	c.through(0, func(ctx context.Context, client *clientv3.Client) error {
		r, err := client.Put(ctx, "other", "")
		if err == nil {
			_, err = client.Compact(ctx, r.Header.Revision, clientv3.WithCompactPhysical())
		}
		return err
	})
	// Pages count as free only after later commits.
	awaitWriting := func(what string, done func() bool) {
		t.Helper()
		c.await(what, func(context.Context) error {
			if c.put(0, "kept"); !done() {
				return errors.New("not yet")
			}
			return nil
		})
	}
	awaitWriting("a member to hold back", func() bool { return strings.Contains(c.logged(), "waits until etcd-2 is well") })
	if strings.Contains(c.logged(), "defragmented") {
		t.Fatal("one of the last two members has defragmented")
	}
	c.start(2)
	c.expect(2, "kept")
	awaitWriting("all three to shrink", func() bool {
		return strings.Count(c.logged(), "defragmented") >= 2 && max(c.size(0), c.size(1), c.size(2)) < 2<<20
	})
	for i := range 3 {
		c.expect(i, "kept")
	}
	if strings.Contains(c.logged(), "as_leader=true") {
		t.Error("a leader has defragmented")
	}
	var spells [][2]time.Time
	for _, line := range regexp.MustCompile(`time=(\S+) .*defragmented.* took=(\S+)`).FindAllStringSubmatch(c.logged(), -1) {
		end, err := time.Parse(time.RFC3339, line[1])
		c.must(err)
		took, err := time.ParseDuration(line[2])
		c.must(err)
		spells = append(spells, [2]time.Time{end.Add(time.Millisecond - took), end}) // The log rounds down.
	}
	for i, spell := range spells {
		if slices.ContainsFunc(spells[:i], func(earlier [2]time.Time) bool { return spell[0].Before(earlier[1]) }) {
			t.Errorf("two at once: %v", spells)
		}
	}
}

func TestAFullEtcdMakesRoom(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := newCluster(t, size)
			c.limits = limits{quota: 2 << 20, waste: 1 << 30, every: 100 * time.Millisecond}
			c.start([]int{0, 1, 2}[:size]...)
			c.put(0, "before")
			client := c.client(0)
			defer client.Close()
			// A write must be smaller than the margin, or etcd could refuse it while it counts as roomy.
			filler := filler[:c.limits.quota/16]
			for n := 0; !strings.Contains(c.logged(), "its keys alone fill the quota"); n++ {
				c.await("a write or a refusal", func(ctx context.Context) error {
					_, err := client.Put(ctx, fmt.Sprint("filler/", n), filler)
					if errors.Is(err, rpctypes.ErrNoSpace) {
						return nil
					}
					return err
				})
				if !sleep(t.Context(), 20*time.Millisecond) || n > 3000 {
					t.Fatal("etcd does not fill up")
				}
			}
			c.awaitProbe(0, "NOSPACE")
			c.through(0, func(ctx context.Context, client *clientv3.Client) error {
				_, err := client.Delete(ctx, "filler/", clientv3.WithPrefix())
				return err
			})
			c.awaitLog("its alarm is cleared")
			c.put(0, "after")
			c.expect(size-1, "after")
		})
	}
}
