package metrics

import (
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// flawless is a short cut for the two answers that are most frequent.
func flawless(resp kmsg.Response) bool {
	var union int16
	switch resp := resp.(type) {
	case *kmsg.ProduceResponse:
		for i := range resp.Topics {
			for j := range resp.Topics[i].Partitions {
				union |= resp.Topics[i].Partitions[j].ErrorCode
			}
		}
	case *kmsg.FetchResponse:
		union = resp.ErrorCode
		for i := range resp.Topics {
			for j := range resp.Topics[i].Partitions {
				union |= resp.Topics[i].Partitions[j].ErrorCode
			}
		}
	default:
		return false
	}
	return union == 0
}

// layouts has the *codes of each type of answer.
var layouts sync.Map

func eachError(resp kmsg.Response, found func(code int16)) {
	v := reflect.ValueOf(resp).Elem()
	layout, ok := layouts.Load(v.Type())
	if !ok {
		layout = new(codesOf(v.Type()))
		layouts.Store(v.Type(), layout)
	}
	layout.(*codes).each(v, found)
}

// codes says where a struct has error codes, at any depth, so that no handler can forget to count one.
type codes struct {
	fields []int
	lists  []list
}

// list is a field that is a slice of structs with error codes.
type list struct {
	field int
	codes codes
}

func codesOf(t reflect.Type) (c codes) {
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode":
			c.fields = append(c.fields, i)
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			if inner := codesOf(f.Type.Elem()); len(inner.fields)+len(inner.lists) > 0 {
				c.lists = append(c.lists, list{i, inner})
			}
		}
	}
	return c
}

func (c *codes) each(v reflect.Value, found func(code int16)) {
	for _, i := range c.fields {
		if code := v.Field(i).Int(); code != 0 {
			found(int16(code))
		}
	}
	for i := range c.lists {
		items := v.Field(c.lists[i].field)
		for j := range items.Len() {
			c.lists[i].codes.each(items.Index(j), found)
		}
	}
}
