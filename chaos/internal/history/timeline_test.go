package history

import (
	"reflect"
	"testing"
	"time"
)

func send(partition int32, call Call) Send {
	return Send{Call: call, Position: Position{Partition: partition}}
}

func TestTimeline(t *testing.T) {
	h := &History{End: 4500}
	for i := range time.Duration(100) {
		h.Sends = append(h.Sends, send(0, acked(i, 2*i+1)))
	}
	h.Sends = append(h.Sends, send(0, acked(500, 2000)), send(0, Call{Sent: 600, Done: 1500, Error: "refused"}))
	want := []Bucket{{At: 0, Acked: 100, P50: 50, P99: 99}, {At: 1000}, {At: 2000, Acked: 1, P50: 1500, P99: 1500}}
	if got := h.Timeline(1000); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	// An outage that never ends lasts to the end of the history.
	h.Sends = append(h.Sends, send(0, Call{Sent: 2100}))
	want = append(want, Bucket{At: 3000}, Bucket{At: 4000})
	if got := h.Timeline(1000); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := new(History).Timeline(1000); got != nil {
		t.Errorf("an empty history has buckets %v", got)
	}
}

func TestLongestPause(t *testing.T) {
	for name, c := range map[string]struct {
		sends []Send
		want  time.Duration
	}{
		"an idle partition is not paused":   {[]Send{send(0, acked(1, 4)), send(0, acked(50, 52))}, 3},
		"another partition hides nothing":   {[]Send{send(0, acked(1, 41)), send(1, acked(19, 20))}, 40},
		"any acknowledgement ends a pause":  {[]Send{send(0, acked(1, 41)), send(0, acked(10, 16))}, 25},
		"a failure does not":                {[]Send{send(0, Call{Sent: 1, Done: 20}), send(0, acked(15, 31))}, 30},
		"a record that is never answered":   {[]Send{send(0, acked(1, 10)), send(0, Call{Sent: 5})}, 90},
		"nothing was sent, so none waiting": {nil, 0},
	} {
		if got := (&History{Sends: c.sends, End: 100}).LongestPause(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
