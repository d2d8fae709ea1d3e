package api

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

func TestEndOfEpoch(t *testing.T) {
	h := stream.History{Epochs: []stream.EpochStart{{Epoch: 2, Start: 0}, {Epoch: 5, Start: 10}}, End: 30}
	for asked, want := range map[stream.Epoch][2]int64{
		-1: {-1, -1}, 1: {1, 0}, 2: {2, 10}, 4: {2, 10}, 5: {5, 30}, 6: {5, 30}, 7: {7, 30}, 8: {-1, -1},
	} {
		if epoch, end := endOfEpoch(h, 7, asked); [2]int64{int64(epoch), int64(end)} != want {
			t.Errorf("epoch %d gives %d, %d; want %v", asked, epoch, end, want)
		}
	}
}

func TestErrorMessages(t *testing.T) {
	if m := errorMessage(refuse(kerr.InvalidConfig, "do %s", "this")); m == nil || *m != "do this" {
		t.Errorf("got %v", m)
	}
	if errorMessage(kerr.InvalidConfig) != nil || errorMessage(nil) != nil {
		t.Error("a bare code has a message")
	}
	if m := errorMessage(errors.New(strings.Repeat("x", 40_000))); len(*m) != maxMessageLength {
		t.Errorf("a message is %d bytes long", len(*m))
	}
}
