package history

import (
	"bufio"
	"encoding/json"
	"io"
)

// formatVersion is in the first line that Encode writes.
const formatVersion = 1

// Encode writes the history as JSON lines, for a person with grep or jq. Each line is an object whose
// one key says what it holds: history, send, read, commit, complaint, final_record, salvaged
// or final_offset.
func (h *History) Encode(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	encoder := json.NewEncoder(buffered)
	var err error
	line := func(kind string, content any) {
		if err == nil {
			err = encoder.Encode(map[string]any{kind: content})
		}
	}

	line("history", map[string]any{
		"version": formatVersion, "partitions": h.Partitions, "group": h.Group, "read_whole": h.Final.Whole,
		"end_ns": h.End,
	})
	for i, s := range h.Sends {
		line("send", struct {
			Value int `json:"value"`
			Send
		}{i, s})
	}
	for _, r := range h.Reads {
		line("read", r)
	}
	for _, c := range h.Commits {
		line("commit", c)
	}
	for _, c := range h.Complaints {
		line("complaint", c)
	}
	for _, r := range h.Final.Log {
		line("final_record", r)
	}
	for _, r := range h.Final.Salvaged {
		line("salvaged", r)
	}
	for slot, offset := range h.Final.Offsets {
		line("final_offset", struct {
			Slot
			Offset int64 `json:"offset"`
		}{slot, offset})
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}
