package api

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/door"
)

func TestEveryRequestThatTheDoorLetsInHasAHandler(t *testing.T) {
	for key, r := range table() {
		if let := door.Handles(kmsg.Key(key)); let != (r.handle != nil) {
			t.Errorf("%s: the door lets it in: %t; it has a handler: %t", kmsg.Key(key).Name(), let, !let)
		}
	}
}
