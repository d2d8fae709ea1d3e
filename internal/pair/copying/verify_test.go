package copying_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/verify"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/internal/verdict"
)

func (d *direction) verifyWith(v *verify.Verifier, o verdict.Options) verdict.Verification {
	d.t.Helper()
	pass, err := v.Verify(d.t.Context(), o)
	if err != nil {
		d.t.Fatal(err)
	}
	return pass
}

// requireVerdicts holds each partition to the beginning of a line such as "differs 3/4 the detail".
func (d *direction) requireVerdicts(want ...string) verdict.Verification {
	d.t.Helper()
	pass := d.verifyWith(verify.New(d.pair, scope.Scope{}), verdict.Options{Topics: []string{"orders"}})
	var got []string
	for _, c := range pass.Partitions {
		got = append(got, fmt.Sprintf("%s %d/%d %s", c.Verdict, c.Offset, *c.StandbyOffset, c.Detail))
	}
	fails := slices.ContainsFunc(want, func(w string) bool { return strings.HasPrefix(w, "differs") || strings.HasPrefix(w, "unchecked") })
	if !slices.EqualFunc(got, want, strings.HasPrefix) || pass.Passed == fails {
		d.t.Fatalf("verify passes: %v, with %q; want %q", pass.Passed, got, want)
	}
	return pass
}

// spell makes a record from each word. Equal words make identical records.
func spell(p kafka.Partition, words string) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		records = append(records, &kgo.Record{
			Topic: p.Topic, Partition: p.Index, Key: []byte(key), Value: []byte(value), Timestamp: spelled,
			Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}},
		})
	}
	return records
}

var spelled = time.Now().Truncate(time.Second)

// chart stores a head, as a faulty lane would have.
func (d *direction) chart(p kafka.Partition, done offsetmap.Position, runs ...offsetmap.Run) {
	d.t.Helper()
	ctx := d.t.Context()
	if _, err := d.pair.Found(ctx, "test", scope.Names{}); err != nil {
		d.t.Fatal(err)
	}
	source, _ := d.source.Locate(ctx, p)
	target, _ := d.target.Locate(ctx, p)
	if err := lane.Amend(ctx, d.pair.Target, "test", []kafka.Partition{p}, func(kafka.Partition, *ledger.Copy) (*ledger.Copy, error) {
		return &ledger.Copy{Head: ledger.Head{Partition: p, Source: p.Topic, SourceID: source.ID, TargetID: target.ID, Term: 1, Done: done, Recent: offsetmap.Runs(runs).Pack()}}, nil
	}); err != nil {
		d.t.Fatal(err)
	}
}

func TestVerifyNamesEachFaultInBothClusters(t *testing.T) {
	d := fakes(t)
	whole, end := []offsetmap.Run{{Target: 0, Length: 3}}, offsetmap.Position{Source: 3, Target: 3}
	cases := []struct {
		target string
		change func(*kgo.Record)
		runs   []offsetmap.Run
		done   offsetmap.Position
		want   string
	}{
		{"a=1 b=2 c=3", nil, whole, end, "same 3/3"},
		{"a=1 b=2", nil, []offsetmap.Run{{Length: 2}}, offsetmap.Position{Source: 2, Target: 2}, "behind 2/2 west lacks up to 1 records"},
		{"a=1 b=9 c=3", nil, whole, end, "differs 1/1 east and west hold records with different values"},
		{"a=1 b=2 c=3", func(r *kgo.Record) { r.Headers = nil }, whole, end, "differs 1/1 east and west hold records with different values or headers"},
		{"a=1 b=2 c=3", func(r *kgo.Record) { r.Timestamp = spelled.Add(time.Millisecond) }, whole, end, "differs 1/1 east and west hold records with different timestamps"},
		{"a=1 c=3", nil, []offsetmap.Run{{Length: 1}, {Source: 2, Target: 1, Length: 1}}, offsetmap.Position{Source: 3, Target: 2}, "differs 1/1 west lacks that record"},
		{"a=1 a=1 b=2 c=3", nil, []offsetmap.Run{{Length: 1}, {Source: 1, Target: 2, Length: 2}}, offsetmap.Position{Source: 3, Target: 4}, "differs 1/1 west has a record there that is no copy"},
		{"a=1 b=2 c=3 x=9", nil, whole, end, "differs 3/3 west has a record there that is no copy"},
		{"a=1 b=2", nil, whole, end, "differs 2/2 west ends there"},
		{"a=1 b=2 c=3 d=4", nil, []offsetmap.Run{{Length: 4}}, offsetmap.Position{Source: 4, Target: 4}, "differs 3/3 east ends there"},
		{"a=1 b=2 c=3", nil, nil, offsetmap.Position{}, "differs 0/0 west has records that Holdfast did not copy"},
	}
	d.source.Create("orders", int32(len(cases)))
	d.target.Create("orders", int32(len(cases)))
	var want []string
	for i, c := range cases {
		p := kafka.Partition{Topic: "orders", Index: int32(i)}
		records := spell(p, c.target)
		if c.change != nil {
			c.change(records[1])
		}
		d.source.Produce(spell(p, "a=1 b=2 c=3")...)
		d.target.Produce(records...)
		if want = append(want, c.want); c.runs != nil {
			d.chart(p, c.done, c.runs...)
		}
	}
	d.requireVerdicts(want...)
}

func TestVerifyFollowsAPairThroughItsTerms(t *testing.T) {
	t.Parallel()
	holdfast := kafka.Endpoint{Name: "west", Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()}
	d := newDirection(t, testkafka.Start(t, "east"), testkafka.Reach(t, holdfast))
	d.source.Create("orders", 2)
	watcher := verify.New(d.pair, scope.Scope{})
	if _, err := watcher.Verify(t.Context(), verdict.Options{}); err == nil {
		t.Fatal("a pair that was never mirrored has passed")
	}
	transact(t, d.source, 20)
	stop := d.work()
	d.awaitCopied(first)
	d.awaitCopied(second)
	all := d.requireVerdicts("same", "same").Bytes
	d.verifyWith(watcher, verdict.Options{OnlyNew: true})
	d.source.Produce(spell(first, "a=1")...)
	if pass := d.verifyWith(watcher, verdict.Options{OnlyNew: true, Wait: testkafka.Patience}); all < 1000 || !pass.Passed || pass.Full || pass.Bytes > 10 || pass.Bytes == 0 {
		t.Fatalf("after %d bytes, one more record gives %+v", all, pass)
	}
	if _, err := watcher.Verify(t.Context(), verdict.Options{Topics: []string{"order"}}); err == nil {
		t.Fatal("a topic that does not exist has passed")
	}

	stop()
	d.source.Produce(spell(first, "stranded=1")...)
	d.requireVerdicts("behind", "same")
	d.promote()
	d.target.Produce(spell(second, "b=2")...)
	if pass := d.requireVerdicts("tail", "behind"); pass.Active != "west" || pass.Term != 2 {
		t.Fatalf("after a promotion: %+v", pass)
	}
	back := d.reversed()
	back.work()
	d.target.Produce(spell(first, "c=3")...)
	back.awaitCopied(first)
	back.awaitCopied(second)
	d.requireVerdicts("tail", "same")
	if pass := d.verifyWith(watcher, verdict.Options{OnlyNew: true}); !pass.Passed || pass.Bytes < all {
		t.Fatalf("a watch does not begin again after a promotion: %+v", pass)
	}
}

func TestVerifyFailsALossOrAForeignWriteUntilItIsAccepted(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 2)
	d.source.Produce(slices.Concat(testkafka.Numbered(first, 0, 10), testkafka.Numbered(second, 0, 10))...)
	stop := d.work()
	d.awaitCopied(first)
	d.awaitCopied(second)
	stop()
	d.source.Produce(testkafka.Numbered(first, 10, 30)...)
	d.target.Produce(spell(second, "x=1")...)
	if err := d.source.Fake.DeleteRecords("orders", 0, 20); err != nil {
		t.Fatal(err)
	}
	if err := d.target.Fake.DeleteRecords("orders", 1, 5); err != nil {
		t.Fatal(err)
	}
	d.requireVerdicts("differs 10/10 east has deleted all from there up to 20", "differs 10/10 west has a record there that is no copy")
	d.work()
	d.awaitFault(first, ledger.Trimmed)
	d.awaitFault(second, ledger.Foreign)
	d.requireVerdicts("differs", "differs")
	if err := lane.Accept(t.Context(), d.pair.Target, "test", []kafka.Partition{first, second}); err != nil {
		t.Fatal(err)
	}
	d.awaitCopied(first)
	if pass := d.requireVerdicts("same 30/", "tail 10/"); !strings.Contains(pass.Partitions[0].Detail, "10 to 19") {
		t.Fatalf("the loss goes unmentioned: %+v", pass)
	}
}
