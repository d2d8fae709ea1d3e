package route

// The answers that would name a broker as somewhere to connect. Home gives each, and so applies the ACLs.

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// catchUpLimit is how long Metadata waits for the gateway's own view to have the partitions that it lists.
const catchUpLimit = time.Second

// metadata keeps the epochs, replicas and ISRs. A partition with no leader has one too, since requests for it are held.
func (c *call) metadata(*kmsg.MetadataRequest) (kmsg.Response, error) {
	answer, err := c.atHome(repeatable)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.MetadataResponse)
	if err := c.catchUp(resp.Topics); err != nil {
		return nil, err
	}
	nodes := c.router.pool.live()
	resp.Brokers, resp.ControllerID = nil, nodes.controller().id
	for _, n := range nodes {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: n.id, Host: n.host, Port: n.port, Rack: &n.rack})
	}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		topic := keyOf(*t.Topic)
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if p.Leader = nodes.heaviest(stream.Partition{Topic: topic, Index: p.Partition}).id; p.ErrorCode == kerr.LeaderNotAvailable.Code {
				p.ErrorCode = 0
			}
		}
	}
	return resp, nil
}

// catchUp spares a client the refusal of a partition that it has just been shown.
func (c *call) catchUp(topics []kmsg.MetadataResponseTopic) error {
	for until := time.Now().Add(catchUpLimit); c.router.cfg.Store.Reachable() && time.Now().Before(until); {
		a := c.router.atlas.Load()
		if !slices.ContainsFunc(topics, func(t kmsg.MetadataResponseTopic) bool {
			return t.Topic != nil && len(t.Partitions) > 0 && !a.locate(partition{*t.Topic, int32(len(t.Partitions) - 1)}).known
		}) {
			break
		}
		if err := c.hold(a, time.Until(until)); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	answer, err := c.atHome(repeatable)
	if err != nil {
		return nil, err
	}
	resp, nodes := answer.(*kmsg.FindCoordinatorResponse), c.router.pool.live()
	allowed := func(code int16) bool { return code == 0 || code == kerr.CoordinatorNotAvailable.Code }
	if n := nodes.coordinator(req.CoordinatorKey); allowed(resp.ErrorCode) {
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = 0, nil, n.id, n.host, n.port
	}
	for i, found := range resp.Coordinators {
		if n := nodes.coordinator(found.Key); allowed(found.ErrorCode) {
			resp.Coordinators[i] = kmsg.FindCoordinatorResponseCoordinator{Key: found.Key, NodeID: n.id, Host: n.host, Port: n.port}
		}
	}
	return resp, nil
}

func (c *call) describeCluster(*kmsg.DescribeClusterRequest) (kmsg.Response, error) {
	answer, err := c.atHome(repeatable)
	if err != nil {
		return nil, err
	}
	resp, nodes := answer.(*kmsg.DescribeClusterResponse), c.router.pool.live()
	if resp.Brokers = nil; resp.ErrorCode == 0 {
		resp.ControllerID = nodes.controller().id
		for _, n := range nodes {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: n.id, Host: n.host, Port: n.port, Rack: &n.rack})
		}
	}
	return resp, nil
}

// describeConfigs describes a node of the pool as a broker with the node's id and address. Tools read the defaults of topics so.
func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	asked := *req
	asked.Resources = slices.Clone(req.Resources)
	described := make(map[int]*node)
	for i, r := range req.Resources {
		if n := c.router.pool.named(r.ResourceName); n != nil && r.ResourceType == kmsg.ConfigResourceTypeBroker {
			described[i], asked.Resources[i].ResourceName = n, strconv.Itoa(int(c.router.cfg.Topology.Brokers()[0].ID))
		}
	}
	disguised := *c
	disguised.req = &asked
	answer, err := disguised.atHome(repeatable)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.DescribeConfigsResponse)
	for i := range resp.Resources {
		if r, n := &resp.Resources[i], described[i]; n != nil {
			r.ResourceName = req.Resources[i].ResourceName
			r.Configs = slices.DeleteFunc(r.Configs, func(s kmsg.DescribeConfigsResponseResourceConfig) bool { return s.Name == "log.dirs" })
			for j := range r.Configs {
				n.disguise(&r.Configs[j])
			}
		}
	}
	return resp, nil
}

func (n *node) disguise(setting *kmsg.DescribeConfigsResponseResourceConfig) {
	var value string
	switch setting.Name {
	case "advertised.listeners":
		protocol, _, _ := strings.Cut(*setting.Value, "://")
		value = protocol + "://" + n.address
	case "broker.id", "node.id":
		value = strconv.Itoa(int(n.id))
	case "broker.rack":
		value = n.rack
	default:
		return
	}
	setting.Value, setting.Documentation = &value, nil
	for i := range setting.ConfigSynonyms {
		setting.ConfigSynonyms[i].Value = &value
	}
}
