package wire

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func measureProduce(req *kmsg.ProduceRequest) (entries, nameBytes int) {
	if req.TransactionID != nil {
		nameBytes = len(*req.TransactionID)
	}
	for i := range req.Topics {
		entries += 1 + len(req.Topics[i].Partitions)
		nameBytes += len(req.Topics[i].Topic)
	}
	return entries, nameBytes
}

var tagsType = reflect.TypeFor[kmsg.Tags]()

// countEntries counts the elements of all of a request's arrays, for its cost follows those and not its
// bytes. It drops the unknown tags, which kmsg keeps in a map for each element.
func countEntries(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == tagsType {
			v.SetZero()
			return 0
		}
		for i := range v.NumField() {
			n += countEntries(v.Field(i))
		}
	case reflect.Slice:
		switch v.Type().Elem().Kind() {
		case reflect.Uint8:
			return 0
		case reflect.Struct:
			for i := range v.Len() {
				n += countEntries(v.Index(i))
			}
		}
		n += v.Len()
	}
	return n
}
