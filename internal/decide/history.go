package decide

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/stream"
)

// Every process's view holds the history, so all of it is bounded.
const (
	// HistoryLength is how many entries are kept.
	HistoryLength = 1000
	// MaxText is the most bytes in any text of an entry, a pause or an operation.
	MaxText  = 256
	maxSteps = 8
)

// The actions that this package records.
const (
	ActionAutomatic  = "automatic-failover"
	ActionSwitchover = "switchover"
	ActionFailover   = "failover"
	ActionPause      = "pause"
	ActionResume     = "resume"
	// ActionTorn is a broker's report of transactions that a forced promotion may have torn.
	ActionTorn = "torn-transactions"
)

// Outcome says how an action ended.
type Outcome string

// The outcomes.
const (
	Done Outcome = "done"
	// Proving is an operation that has promoted its target. It becomes Done once that acknowledges a
	// write, or else Unproven.
	Proving  Outcome = "proving"
	Unproven Outcome = "unproven"
	// Abandoned is an operation that promoted nothing. If it had begun a drain, that has ended.
	Abandoned Outcome = "abandoned"
)

// Entry is one promotion or operator's action in the history.
type Entry struct {
	// Seq counts from 1, and Term is the term that the action left. [Recorded] sets both.
	Seq  int64       `json:"seq"`
	Term stream.Term `json:"term"`

	At      time.Time `json:"at"`
	Action  string    `json:"action"`
	Who     string    `json:"who"`
	Why     string    `json:"why,omitempty"`
	Outcome Outcome   `json:"outcome"`
	// Detail says what was done, or why it was not.
	Detail string `json:"detail,omitempty"`
	Steps  []Step `json:"steps,omitempty"`

	// From and To are the regions of a promotion, or of an attempt at one.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Operation is the ID of the [Operation] that it tells of, if any.
	Operation int64 `json:"operation,omitempty"`
	// Stranding is set exactly if the entry is the promotion that began Term.
	Stranding *Stranding `json:"may_strand,omitempty"`
}

// Step is something that happened in the course of an action, by the clock of whoever did it.
type Step struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
}

// then leaves steps as they are, for they may be a view's.
func then(steps []Step, name string, at time.Time) []Step {
	return append(slices.Clip(steps), Step{Name: name, At: at.UTC()})
}

// Stranding is what a promotion may strand. Only the old active's disks know what it did.
type Stranding struct {
	Loss Loss `json:"loss"`
	// Partitions counts the mirrored ones that may lack acknowledged records, and Unmirrored those
	// that begin the term empty.
	Partitions int `json:"partitions"`
	Unmirrored int `json:"unmirrored"`
}

// StrandingOf counts what a promotion of target would strand now.
func StrandingOf(v View, target string, loss Loss) Stranding {
	s := Stranding{Loss: loss}
	for c := range v.Copies(target) {
		if c.Topic.Protection == None {
			s.Unmirrored++
		} else if c.Topic.Guarded() && Strands(v, c, c.Topic.Protection, loss) {
			s.Partitions++
		}
	}
	return s
}

// HistoryKey holds an [Entry].
func HistoryKey(seq int64) Key { return HistoryPrefix + Key(fmt.Sprintf("%012d", seq)) }

// History lists the entries that are kept, oldest first.
func (v View) History() []Entry {
	var entries []Entry
	for r := range v.Under(HistoryPrefix) {
		entries = append(entries, r.Value.(Entry))
	}
	return entries
}

// LastSeq is that of the newest entry, or 0.
func (v View) LastSeq() (seq int64) {
	for r := range v.Under(HistoryPrefix) {
		seq = r.Value.(Entry).Seq
	}
	return seq
}

// Recorded returns w with an entry added to the history in the same transaction. The result lands at
// most once, and only if the history is as v has it. An empty Outcome means Done.
func Recorded(v View, w Write, e Entry) Write {
	e.Seq, e.Term = v.LastSeq()+1, v.Reign().Term
	for _, c := range w.Changes {
		if reign, ok := c.Value.(Reign); ok {
			e.Term = reign.Term
		}
	}
	w.Guards, w.Changes = slices.Clip(w.Guards), slices.Clip(w.Changes)
	w.guard(Guard{Key: HistoryPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(HistoryKey(e.Seq), e.Bounded())
	if e.Seq > HistoryLength {
		w.delete(HistoryKey(e.Seq - HistoryLength))
	}
	return w
}

// Bounded is the entry as it is stored.
func (e Entry) Bounded() Entry {
	if e.Outcome == "" {
		e.Outcome = Done
	}
	e.At, e.Who, e.Why, e.Detail = e.At.UTC(), plain(e.Who), plain(e.Why), plain(e.Detail)
	e.Steps = slices.Clone(e.Steps[:min(len(e.Steps), maxSteps)])
	for i, s := range e.Steps {
		e.Steps[i] = Step{Name: plain(s.Name), At: s.At.UTC()}
	}
	return e
}

// CheckText refuses what plain would change.
func CheckText(text string) error {
	if len(text) > MaxText {
		return fmt.Errorf("it has %d bytes; shorten it to %d", len(text), MaxText)
	}
	if !utf8.ValidString(text) || plain(text) != text {
		return errors.New("write one line of printable text")
	}
	return nil
}

// plain makes a text fit to store and to print: at most MaxText bytes, all of it printable.
func plain(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
	if len(text) > MaxText {
		text = strings.ToValidUTF8(text[:MaxText-len("…")], "") + "…"
	}
	return text
}
