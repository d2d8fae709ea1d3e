//go:build compat

package differential

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// dictionary pairs the ids that the two brokers make up. Sequences are written in Kafka's: requests
// are translated on their way to Holdfast, and its responses on their way back. An id is paired when
// it first appears, and for good, so a broker that mixes two up is caught.
type dictionary struct {
	toHoldfast, toKafka map[id]any
	// firstEpoch is Holdfast's for what Kafka calls leader epoch 0.
	firstEpoch int32
	// gateway is the node id of the gateway, if there is one.
	gateway int32
}

type id struct {
	kind  string
	value any
}

func newDictionary() *dictionary {
	return &dictionary{toHoldfast: map[id]any{}, toKafka: map[id]any{}}
}

// kindOf says which kind of id a field holds, if it holds one.
func kindOf(field string, v reflect.Value) string {
	if v.IsZero() && field != "ProducerID" || v.CanInt() && v.Int() < 0 {
		return ""
	}
	switch field {
	case "ProducerID", "ProducerIDFilters":
		return "producer"
	case "LeaderID":
		if v.Kind() == reflect.String {
			return "MemberID"
		}
	case "MemberID", "TopicID", "SessionID", "ClusterID":
		return field
	}
	return ""
}

// visit calls each for the plain values of a message, with the name of the field that holds them.
func visit(field string, v reflect.Value, each func(field string, v reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		if !v.IsNil() {
			visit(field, v.Elem(), each)
		}
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				visit(f.Name, value, each)
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			visit(field, v.Index(i), each)
		}
	default:
		each(field, v)
	}
}

// learn pairs the ids of two responses, where each has exactly one of a kind that is new.
func (d *dictionary) learn(kafka, holdfast kmsg.Response) {
	fresh := func(resp kmsg.Response, known map[id]any) map[string][]id {
		found, seen := map[string][]id{}, map[id]bool{}
		visit("", reflect.ValueOf(resp), func(field string, v reflect.Value) {
			if kind := kindOf(field, v); kind != "" {
				if i := (id{kind, v.Interface()}); known[i] == nil && !seen[i] {
					found[kind], seen[i] = append(found[kind], i), true
				}
			}
		})
		return found
	}
	ours := fresh(holdfast, d.toKafka)
	for kind, theirs := range fresh(kafka, d.toHoldfast) {
		if len(theirs) == 1 && len(ours[kind]) == 1 {
			d.toHoldfast[theirs[0]], d.toKafka[ours[kind][0]] = ours[kind][0].value, theirs[0].value
		}
	}
}

// forHoldfast returns a translated copy of a request.
func (d *dictionary) forHoldfast(req kmsg.Request) (kmsg.Request, error) {
	out := kmsg.RequestForKey(req.Key())
	out.SetVersion(req.GetVersion())
	err := out.ReadFrom(req.AppendTo(nil))
	translate(out, d.toHoldfast, func(epoch int32) int32 { return epoch + d.firstEpoch })
	return out, err
}

// fromHoldfast translates a response, or a part of one, in place.
func (d *dictionary) fromHoldfast(message any) {
	if throughGateway {
		d.swapNodes(message)
	}
	translate(message, d.toKafka, func(epoch int32) int32 {
		if epoch < d.firstEpoch {
			return epoch
		}
		return epoch - d.firstEpoch
	})
}

func translate(message any, ids map[id]any, epoch func(int32) int32) {
	visit("", reflect.ValueOf(message), func(field string, v reflect.Value) {
		switch kind := kindOf(field, v); {
		case kind != "":
			if other := ids[id{kind, v.Interface()}]; other != nil {
				v.Set(reflect.ValueOf(other))
			}
		case (field == "LeaderEpoch" || field == "CurrentLeaderEpoch" || field == "LastFetchedEpoch") && v.Int() >= 0:
			v.SetInt(int64(epoch(int32(v.Int()))))
		case field == "Records" && v.Len() >= headerSize:
			translateBatch(v.Bytes(), ids)
		}
	})
}

// Places in a batch.
const (
	atLength     = 8
	atEpoch      = 12
	atMagic      = 16
	atCRC        = 17
	atAttributes = 21
	atProducer   = 43
	headerSize   = 61
)

var be = binary.BigEndian

func checksum(b []byte) uint32 {
	return crc32.Checksum(b[atAttributes:], crc32.MakeTable(crc32.Castagnoli))
}

// translateBatch leaves a wrong CRC wrong.
func translateBatch(b []byte, ids map[id]any) {
	if other, ok := ids[id{"producer", int64(be.Uint64(b[atProducer:]))}].(int64); ok {
		wrong := be.Uint32(b[atCRC:]) ^ checksum(b)
		be.PutUint64(b[atProducer:], uint64(other))
		be.PutUint32(b[atCRC:], checksum(b)^wrong)
	}
}
