package page

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
)

const (
	// rowsAtOnce is all that a browser is sent of a table, however long that is.
	rowsAtOnce     = 15
	maxSearchBytes = 1024
	// topicsNamed is how many of a group's topics its row names.
	topicsNamed = 3
)

// Listing is a whole table.
type Listing[R any] struct {
	Rows []R `json:"rows"`
	// At is when it was measured. It is zero if nothing was.
	At time.Time `json:"-"`
	// Problems says why rows may be missing, or figures unknown.
	Problems []string `json:"problems"`
}

// Topic is a row of the topics.
type Topic struct {
	Name       string `json:"name"`
	Protection string `json:"protection"`
	Partitions int    `json:"partitions"`
	State      Remark `json:"state"`
}

// Group is a row of the consumer groups. [NewGroup] makes one.
type Group struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Lag is in records. It is nil if it is unknown.
	Lag *int64 `json:"lag"`
	// Topics names the first few, and MoreTopics counts the rest.
	Topics     []string `json:"topics"`
	MoreTopics int      `json:"more_topics"`

	topics     []string
	partitions []Partition
}

// Partition is a row of what one group reads.
type Partition struct {
	Topic     string `json:"topic"`
	Index     int32  `json:"index"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
}

// NewGroup keeps partitions.
func NewGroup(name, state string, lag *int64, partitions []Partition) Group {
	topics := make([]string, len(partitions))
	for i, p := range partitions {
		topics[i] = p.Topic
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	named := min(len(topics), topicsNamed)
	return Group{Name: name, State: state, Lag: lag, Topics: topics[:named], MoreTopics: len(topics) - named, topics: topics, partitions: partitions}
}

// ByLag puts the furthest behind first, and the unknown last.
func ByLag(a, b *int64) int {
	unknown := new(int64(-1))
	return cmp.Compare(*cmp.Or(b, unknown), *cmp.Or(a, unknown))
}

func partitionsOf(groups Listing[Group], name string) Listing[Partition] {
	l := Listing[Partition]{At: groups.At, Problems: groups.Problems}
	for _, g := range groups.Rows {
		if g.Name == name { // A pair may have it in both clusters.
			l.Rows = append(l.Rows, g.partitions...)
		}
	}
	slices.SortStableFunc(l.Rows, func(a, b Partition) int { return ByLag(a.Lag, b.Lag) })
	return l
}

type row interface{ matches(word string) bool }

// has takes a word in lower case.
func has(name, word string) bool { return strings.Contains(strings.ToLower(name), word) }

func (t Topic) matches(word string) bool     { return has(t.Name, word) }
func (p Partition) matches(word string) bool { return has(p.Topic, word) }
func (g Group) matches(word string) bool {
	return has(g.Name, word) || slices.ContainsFunc(g.topics, func(topic string) bool { return has(topic, word) })
}

// excerpt is one page of the rows that match.
type excerpt[R any] struct {
	Listing[R]
	AgeSeconds float64 `json:"age_seconds"`
	// Page counts from 0, and is the last if a later one was asked for.
	Page    int `json:"page"`
	PerPage int `json:"per_page"`
	Matches int `json:"matches"`
	Total   int `json:"total"`
}

// search takes ?q= and ?page=.
func search[R row](r *http.Request, list func(context.Context) (Listing[R], error)) (any, error) {
	query := r.URL.Query()
	word := query.Get("q")
	if len(word) > maxSearchBytes {
		return nil, serve.Refuse(http.StatusBadRequest, "the search has %d bytes; shorten it to %d", len(word), maxSearchBytes)
	}
	page, err := strconv.Atoi(cmp.Or(query.Get("page"), "0"))
	if err != nil || page < 0 {
		return nil, serve.Refuse(http.StatusBadRequest, "page must be a number, from 0")
	}
	all, err := list(r.Context())
	if err != nil {
		return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return find(all, strings.ToLower(strings.TrimSpace(word)), page), nil
}

func find[R row](all Listing[R], word string, page int) excerpt[R] {
	var found []int
	for i, candidate := range all.Rows {
		if candidate.matches(word) {
			found = append(found, i)
		}
	}
	e := excerpt[R]{Page: min(page, max(len(found)-1, 0)/rowsAtOnce), PerPage: rowsAtOnce, Matches: len(found), Total: len(all.Rows)}
	e.Rows, e.Problems = []R{}, all.Problems
	for _, i := range found[e.Page*rowsAtOnce : min((e.Page+1)*rowsAtOnce, len(found))] {
		e.Rows = append(e.Rows, all.Rows[i])
	}
	if !all.At.IsZero() {
		e.AgeSeconds = time.Since(all.At).Seconds()
	}
	return e
}
