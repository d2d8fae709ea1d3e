package lane

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxSendBytes ends a request, though its first batch may be larger.
const maxSendBytes = 8 << 20

// startSends keeps one request on its way to each of the target's leaders, with one batch a partition.
// More would not be safe: Kafka forgets a producer whose records have old timestamps, and would then
// take a batch whose predecessor had failed.
func (l *lane) startSends() {
	if !l.leased() {
		return
	}
	ready, size := map[stream.BrokerID][]*partition{}, map[stream.BrokerID]int{}
	l.turn++
	for i := range l.order {
		p := l.order[(l.turn+i)%len(l.order)]
		broker := p.target.Broker
		if len(p.queue) == 0 || p.sending || l.sending[broker] || size[broker] >= maxSendBytes || !p.copying(l) {
			continue
		}
		// A plan with a batch in doubt is fixed, so the piece is made to fit it.
		for p.doubt && !p.Plan.Begins(p.queue[0].offsets) && l.ended == nil {
			l.restartIf(p.queue[0].count == 1 || p.halve() != nil, "the source has compacted a batch that is in doubt")
		}
		if p.covered() {
			ready[broker], size[broker] = append(ready[broker], p), size[broker]+len(p.queue[0].bytes)
		}
	}
	for broker, whose := range ready {
		appends := make([]kafka.Append, len(whose))
		for i, p := range whose {
			p.sending, appends[i] = true, kafka.Append{Address: p.target.Address, Sequence: p.Sequence, Batch: p.queue[0].bytes}
		}
		l.sending[broker] = true
		l.spawn(func(ctx context.Context) func() {
			began := time.Now()
			results, limits := l.pen.Writer.Append(ctx, appends...), map[string]string{}
			took := time.Since(began)
			for i, r := range results {
				if topic := appends[i].Topic; exceeds(r.Err) && limits[topic] == "" {
					limits[topic] = maxMessageBytes(ctx, l.to, topic)
				}
			}
			return func() {
				delete(l.sending, broker)
				l.roundTrip += (took - l.roundTrip) / 8
				for i, p := range whose {
					l.sent(p, results[i], limits[p.Topic])
				}
			}
		})
	}
}

func exceeds(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// maxMessageBytes is for a message.
func maxMessageBytes(ctx context.Context, c *kafka.Cluster, topic string) string {
	// Without the right to ask, the message goes without the figure.
	described, _ := c.Admin.DescribeTopicConfigs(ctx, topic)
	for _, t := range described {
		for _, config := range t.Configs {
			if config.Key == "max.message.bytes" {
				return config.MaybeValue()
			}
		}
	}
	return "less"
}

// neverLands has the refusals that come before any append.
var neverLands = []error{kerr.TopicAuthorizationFailed, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.UnsupportedCompressionType}

func (l *lane) sent(p *partition, r kafka.Listed, limit string) {
	p.sending = false
	first := p.queue[0]
	at := first.offsets[0].From
	switch {
	case r.Err == nil && r.Offset == p.Done.Target:
		p.credit(first.count, r.Offset)
		p.advance(first.count)
		l.Copied.Add(first.count)
		// The slot is cleared, or it would keep the whole fetch's bytes.
		p.queue[0] = piece{}
		p.Epoch, p.queue, p.queued = first.epoch, p.queue[1:], p.queued-len(first.bytes)
		p.catchUp()
		p.succeed(ledger.Refused)
		return
	case r.Err == nil && r.Offset > p.Done.Target:
		p.landed = &stretch{offsetmap.Span{From: r.Offset, To: r.Offset + stream.Offset(first.count)}, true, p.Sequence}
		p.doubt, p.mustLook = true, true
	case r.Err == nil:
		p.Sequence, p.doubt = p.Sequence.Plus(first.count), false
		p.stop(shrunk(p.Partition, offsetmap.Span{From: r.Offset, To: p.Done.Target}))
	case kafka.Fenced(r.Err):
		l.ended = r.Err
	case exceeds(r.Err) && first.count > 1 && p.halve() == nil:
		return
	case exceeds(r.Err):
		p.stop(tooLarge(at, len(first.bytes), limit))
	case errors.Is(r.Err, kerr.OutOfOrderSequenceNumber), errors.Is(r.Err, kerr.UnknownProducerID):
		p.doubt, p.mustLook, p.disordered = true, true, true
	default:
		// The log is read before the batch is sent again, since the target may have forgotten its sequence.
		p.doubt = p.doubt || !slices.ContainsFunc(neverLands, func(err error) bool { return errors.Is(r.Err, err) })
		p.mustLook = p.doubt
		p.fail(l, r.Err, refused(at, r.Err))
	}
	p.rewind()
}

// startLook reads the target's logs where they may not be as the heads say.
func (l *lane) startLook() {
	var inquiries []inquiry
	var whose []*partition
	for _, p := range l.order {
		if (p.unfenced || (p.mustLook && p.begun())) && !p.sending && !p.saving && p.mayTryTarget(l) && p.target.ID == p.TargetID {
			p.looking = true
			inquiries, whose = append(inquiries, inquiry{p.Head, p.unfenced, p.landed}), append(whose, p)
		}
	}
	if l.looking = len(whose) > 0; !l.looking {
		return
	}
	l.spawn(func(ctx context.Context) func() {
		findings, err := lookWarily(ctx, l.to, l.pen.Writer, inquiries)
		return func() {
			if l.looking = false; err != nil {
				l.ended = err
				return
			}
			for i, p := range whose {
				l.looked(p, findings[i])
			}
		}
	})
}

func (l *lane) looked(p *partition, f finding) {
	if p.looking, p.lookedAt = false, time.Now(); f.err != nil {
		p.fail(l, f.err, refused(p.Done.Source, f.err))
		return
	}
	// A short end may be the word of a deposed leader, and so settles no plan.
	short := f.end < p.Done.Target
	if landed := p.settle(f, p.doubt); landed > 0 {
		p.advance(landed)
		l.Copied.Add(landed)
		p.succeed(ledger.Refused)
	}
	if p.unfenced && !short {
		p.unfenced, p.Plan, p.Writer, p.Sequence, p.dirty = false, nil, l.pen.Writer.Producer, 0, true
	}
	if short || p.has(ledger.Shrunk) {
		p.trip()
	}
	l.restartIf(p.disordered && !p.waitsForOperator(), "the target expects another sequence")
	p.mustLook, p.landed = p.has(ledger.Shrunk) && p.Fault.Offsets.Len() == 0, nil
	p.rewind()
}
