package route

// The requests that every broker answers. A client sends them to each node of the pool and joins the answers, so a
// node lists only what the pool has given to it.

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// fromCoordinators lists what each partition of a topic has, as told by its leader. It also returns one of the
// responses. With a code, the list is empty.
func fromCoordinators[R kmsg.Response, A any](c *call, topic string, read func(R) ([]A, int16), name func(A) string) (_ []A, sample R, code int16, _ error) {
	type listing struct {
		items []A
		code  int16
	}
	partitions := 1
	if t := c.router.atlas.Load().Topic(topic); t != nil {
		partitions = t.Partitions()
	}
	e := errand[int32, listing]{
		locate:  func(a *atlas, index int32) *peer { return a.locate(partition{topic, index}).peer },
		request: func(*atlas, []int32) kmsg.Request { return c.req },
	}
	for index := range int32(partitions) {
		e.keys = append(e.keys, index)
	}
	e.read = func(a *atlas, resp kmsg.Response, asked []int32, found func(int32, listing, bool)) {
		sample = resp.(R)
		items, code := read(sample)
		for _, index := range asked {
			l := listing{code: code}
			if e.locate(a, index) == nil {
				l.code = cmp.Or(code, kerr.CoordinatorNotAvailable.Code) // Home has answered, and lacks these.
			}
			for _, item := range items {
				if stream.PartitionFor(name(item), partitions) == index {
					l.items = append(l.items, item)
				}
			}
			found(index, l, notCoordinating(l.code))
		}
	}
	listings, err := e.run(c)
	var all []A
	for _, index := range e.keys {
		if listings[index].code != 0 {
			return nil, sample, listings[index].code, err
		}
		all = append(all, listings[index].items...)
	}
	nodes := c.router.pool.live()
	return slices.DeleteFunc(all, func(item A) bool { return !nodes.coordinator(name(item)).self }), sample, 0, err
}

func (c *call) listGroups(*kmsg.ListGroupsRequest) (kmsg.Response, error) {
	listed, _, code, err := fromCoordinators(c, groups,
		func(r *kmsg.ListGroupsResponse) ([]kmsg.ListGroupsResponseGroup, int16) { return r.Groups, r.ErrorCode },
		func(g kmsg.ListGroupsResponseGroup) string { return g.Group })
	return &kmsg.ListGroupsResponse{ErrorCode: code, Groups: listed}, err
}

func (c *call) listTransactions(*kmsg.ListTransactionsRequest) (kmsg.Response, error) {
	type state = kmsg.ListTransactionsResponseTransactionState
	listed, sample, code, err := fromCoordinators(c, transactions,
		func(r *kmsg.ListTransactionsResponse) ([]state, int16) { return r.TransactionStates, r.ErrorCode },
		func(s state) string { return s.TransactionalID })
	if err != nil {
		return nil, err
	}
	return &kmsg.ListTransactionsResponse{ErrorCode: code, UnknownStateFilters: sample.UnknownStateFilters, TransactionStates: listed}, nil
}

// describeLogDirs describes the brokers that are linked, of both regions. Clients key folders by path, so each has its broker's name.
func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) (kmsg.Response, error) {
	a := c.router.atlas.Load()
	if a.home == nil {
		return nil, errNoBroker
	}
	e := errand[stream.BrokerID, *kmsg.DescribeLogDirsResponse]{
		// Once a broker is lost, home stands in, and its answer is left out.
		locate:  func(a *atlas, id stream.BrokerID) *peer { return cmp.Or(a.peers[id], a.home) },
		request: func(*atlas, []stream.BrokerID) kmsg.Request { return req },
	}
	for id := range a.peers {
		e.keys = append(e.keys, id)
	}
	slices.Sort(e.keys)
	e.read = func(a *atlas, resp kmsg.Response, asked []stream.BrokerID, found func(stream.BrokerID, *kmsg.DescribeLogDirsResponse, bool)) {
		for _, id := range asked {
			if a.peers[id] != nil {
				found(id, resp.(*kmsg.DescribeLogDirsResponse), false)
			}
		}
	}
	answers, err := e.run(c)
	resp, nodes := kmsg.NewPtrDescribeLogDirsResponse(), c.router.pool.live()
	for _, id := range e.keys {
		if answer := answers[id]; answer != nil {
			resp.ErrorCode = cmp.Or(resp.ErrorCode, answer.ErrorCode)
			// One that names partitions may not be asking the other nodes.
			if name := a.peers[id].Name; req.Topics != nil || nodes.coordinator(name).self {
				for _, dir := range answer.Dirs {
					dir.Dir = name + ":" + dir.Dir
					resp.Dirs = append(resp.Dirs, dir)
				}
			}
		}
	}
	return resp, err
}
