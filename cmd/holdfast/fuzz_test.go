package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// FuzzReadRecords holds that each line before the first bad one becomes one record with all its bytes,
// and that the bad one is named. Padding lengthens the first line, to reach the limit cheaply.
func FuzzReadRecords(f *testing.F) {
	f.Add([]byte("a:1\r\nb:2:3\n:\nlast:"), []byte(":"), uint32(0))
	f.Add([]byte("a=>1\nno key\nb=>2\n"), []byte("=>"), uint32(0))
	f.Add([]byte("\n\r\n\x00\xff\r\r\n"), []byte{}, uint32(0))
	f.Add([]byte("\r\nnext\n"), []byte{}, uint32(maxLineBytes))
	f.Add([]byte("x\nnext\n"), []byte{}, uint32(maxLineBytes))
	f.Fuzz(func(t *testing.T, input, separator []byte, padding uint32) {
		input = append(bytes.Repeat([]byte("x"), int(padding%(maxLineBytes+8))), input...)
		records := make(chan *kgo.Record, bytes.Count(input, []byte("\n"))+1)
		err := readRecords(t.Context(), bytes.NewReader(input), separator, records)
		close(records)

		n := 0
		for line := range bytes.Lines(input) {
			n++
			line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
			r := <-records
			if len(line) > maxLineBytes || !bytes.Contains(line, separator) {
				if r != nil || err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("line %d ", n)) {
					t.Fatalf("line %d is bad, but the error is %v", n, err)
				}
				return
			}
			// A nil value would be a tombstone.
			if r == nil || r.Value == nil || len(r.Key) != bytes.Index(line, separator) || !bytes.Equal(slices.Concat(r.Key, separator, r.Value), line) {
				t.Fatalf("line %d was not read as it is; the error is %v", n, err)
			}
		}
		if err != nil || len(records) > 0 {
			t.Errorf("after the last line: %d more records, and error %v", len(records), err)
		}
	})
}
