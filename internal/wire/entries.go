package wire

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// extent is what a request's cost follows, rather than its bytes.
type extent struct {
	// entries counts the elements of all arrays.
	entries int
	// textBytes and longest are of its strings.
	textBytes, longest int
}

func (e *extent) addString(bytes int) {
	e.textBytes, e.longest = e.textBytes+bytes, max(e.longest, bytes)
}

func (e *extent) addProduce(req *kmsg.ProduceRequest) {
	if req.TransactionID != nil {
		e.addString(len(*req.TransactionID))
	}
	for i := range req.Topics {
		e.entries += 1 + len(req.Topics[i].Partitions)
		e.addString(len(req.Topics[i].Topic))
	}
}

var tagsType = reflect.TypeFor[kmsg.Tags]()

// add takes any request, or a part of one. It drops the unknown tags, which kmsg keeps in a map for each element.
func (e *extent) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		e.add(v.Elem())
	case reflect.String:
		e.addString(v.Len())
	case reflect.Struct:
		if v.Type() == tagsType {
			v.SetZero()
			return
		}
		for i := range v.NumField() {
			e.add(v.Field(i))
		}
	case reflect.Slice:
		switch v.Type().Elem().Kind() {
		case reflect.Uint8:
			return
		case reflect.Struct, reflect.String:
			for i := range v.Len() {
				e.add(v.Index(i))
			}
		}
		e.entries += v.Len()
	}
}
