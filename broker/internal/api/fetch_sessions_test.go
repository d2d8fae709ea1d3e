package api

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sessionRequest asks for partitions that each take a little under 1/64 of the room.
func sessionRequest(id, epoch int32, partitions ...int32) *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: strings.Repeat("t", maxSessionBytes/64-sessionBytes-wantedBytes)}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: p})
	}
	return &kmsg.FetchRequest{Version: 12, SessionID: id, SessionEpoch: epoch, Topics: []kmsg.FetchRequestTopic{topic}}
}

func TestOnlyAnIdleSessionMakesRoomForAnother(t *testing.T) {
	var ss fetchSessions
	now := time.Unix(0, 0)
	begin := func(want error, req *kmsg.FetchRequest) int32 {
		t.Helper()
		turn, err := ss.begin("User:a", req, now)
		if !errors.Is(err, want) || ss.bytes > maxSessionBytes || len(ss.byID) != ss.order.Len() {
			t.Fatalf("got %v, want %v; %d sessions take %d bytes", err, want, len(ss.byID), ss.bytes)
		}
		return turn.id
	}
	var ids []int32
	for range 64 {
		ids = append(ids, begin(nil, sessionRequest(0, openingEpoch, 0)))
	}
	now = now.Add(sessionIdle - 1)
	if id := begin(nil, sessionRequest(0, openingEpoch, 0)); id != 0 || ids[63] == 0 {
		t.Fatalf("the last session that fits is %d, and the next is %d", ids[63], id)
	}
	begin(kerr.FetchSessionIDNotFound, sessionRequest(ids[63], 1, 1))
	begin(nil, sessionRequest(0, openingEpoch, 0))
	begin(nil, sessionRequest(ids[0], 1))

	now = now.Add(1)
	if begin(nil, sessionRequest(0, openingEpoch, 0)) == 0 {
		t.Fatal("no idle session made room")
	}
	begin(kerr.FetchSessionIDNotFound, sessionRequest(ids[1], 1))
	begin(nil, sessionRequest(ids[0], 2))
	begin(nil, sessionRequest(ids[2], 1))
}

func TestASessionsEpochWrapsToOne(t *testing.T) {
	var ss fetchSessions
	opened, _ := ss.begin("User:a", sessionRequest(0, openingEpoch, 0), time.Time{})
	ss.byID[opened.id].Value.(*fetchSession).epoch = math.MaxInt32
	if turn, err := ss.begin("User:a", sessionRequest(opened.id, math.MaxInt32), time.Time{}); err != nil || turn.nextEpoch != 1 {
		t.Fatalf("got epoch %d, %v", turn.nextEpoch, err)
	}
}
