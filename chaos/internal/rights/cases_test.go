package rights

// What the table cannot say.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func refusePartOfARequest(s *scene) {
	t, denied := s.t, kerr.TopicAuthorizationFailed.Code
	s.create(s.fresh)
	s.prepare(commit(s.group, 0, s.fresh))
	s.grant(everything, right{kmsg.ACLOperationAll, acl.Topic(s.fresh)})
	// Kafka answers in an order of its own.
	want := func(what string, codes map[string]int16, allowed int16) {
		t.Helper()
		if len(codes) != 2 || codes[s.fresh] != denied || codes[s.topic] != allowed {
			t.Errorf("%s: %v", what, codes)
		}
		clear(codes)
	}
	codes := map[string]int16{}
	for _, r := range ask[*kmsg.ProduceResponse](s.user, produce(s.fresh, s.topic)).Topics {
		codes[r.Topic] = r.Partitions[0].ErrorCode
	}
	want("Produce", codes, 0)
	for _, r := range ask[*kmsg.FetchResponse](s.user, fetch(0, s.fresh, s.topic)).Topics {
		if codes[r.Topic] = r.Partitions[0].ErrorCode; (len(r.Partitions[0].RecordBatches) > 0) != (r.Topic == s.topic) {
			t.Errorf("Fetch has %d bytes of %s", len(r.Partitions[0].RecordBatches), r.Topic)
		}
	}
	want("Fetch", codes, 0)
	for _, r := range ask[*kmsg.AddPartitionsToTxnResponse](s.user, s.addPartitions(s.fresh, s.topic)).Topics {
		codes[r.Topic] = r.Partitions[0].ErrorCode
	}
	want("AddPartitionsToTxn", codes, kerr.OperationNotAttempted.Code)
	offset := func(topic string) int64 {
		return achieve[*kmsg.OffsetFetchResponse](s.admin, fetchOffsets(s.group, topic)).Groups[0].Topics[0].Partitions[0].Offset
	}
	for _, r := range ask[*kmsg.OffsetCommitResponse](s.user, commit(s.group, 1, s.fresh, s.topic)).Topics {
		codes[r.Topic] = r.Partitions[0].ErrorCode
	}
	if want("OffsetCommit", codes, 0); offset(s.fresh) != 0 || offset(s.topic) != 1 {
		t.Errorf("after the commit the offsets are %d and %d", offset(s.fresh), offset(s.topic))
	}
	for _, r := range ask[*kmsg.OffsetDeleteResponse](s.user, deleteOffsets(s.group, s.fresh, s.topic)).Topics {
		codes[r.Topic] = r.Partitions[0].ErrorCode
	}
	if want("OffsetDelete", codes, 0); offset(s.fresh) != 0 || offset(s.topic) != -1 {
		t.Errorf("after the deletion the offsets are %d and %d", offset(s.fresh), offset(s.topic))
	}
}

func prefix(name string) acl.Pattern {
	return acl.Pattern{Kind: kmsg.ACLResourceTypeTopic, Name: name, Prefixed: true}
}

// with runs a check while there are more ACLs, of any principal, and the user has no others.
func (s *scene) with(bindings []acl.Binding, check func()) {
	listed := func() (n int) {
		for _, principal := range []string{s.principal, acl.Everyone} {
			for _, r := range achieve[*kmsg.DescribeACLsResponse](s.admin, describeACLs(principal)).Resources {
				n += len(r.ACLs)
			}
		}
		return n
	}
	s.grant(nil)
	s.prepare(createACLs(bindings...))
	eventually(s.t, "the ACLs", func() bool { return listed() == len(bindings) })
	check()
	s.prepare(deleteACLs(acl.Everyone))
	s.grant(nil)
	eventually(s.t, "the ACLs to go", func() bool { return listed() == 0 })
}

func matchPatterns(s *scene) {
	me, it := s.principal, acl.Topic(s.topic)
	from := func(host string, b acl.Binding) acl.Binding {
		b.Host = host
		return b
	}
	for name, c := range map[string]struct {
		acls      []acl.Binding
		describes bool
	}{
		"a prefix":                    {[]acl.Binding{acl.Allow(me, describe, prefix(s.prefix))}, true},
		"the name as a prefix":        {[]acl.Binding{acl.Allow(me, describe, prefix(s.topic))}, true},
		"a longer prefix":             {[]acl.Binding{acl.Allow(me, describe, prefix(s.topic+"s"))}, false},
		"a prefix as a name":          {[]acl.Binding{acl.Allow(me, describe, acl.Topic(s.prefix))}, false},
		"the wildcard as a prefix":    {[]acl.Binding{acl.Allow(me, describe, prefix("*"))}, false},
		"a group of that name":        {[]acl.Binding{acl.Allow(me, describe, acl.Group(s.topic))}, false},
		"everyone":                    {[]acl.Binding{acl.Allow(acl.Everyone, describe, it)}, true},
		"this host":                   {[]acl.Binding{from("127.0.0.1", acl.Allow(me, describe, it))}, true},
		"another host":                {[]acl.Binding{from("127.0.0.2", acl.Allow(me, describe, it))}, false},
		"a denial to this host":       {[]acl.Binding{acl.Allow(me, describe, it), from("127.0.0.1", acl.Deny(acl.Everyone, describe, it))}, false},
		"a denial to another host":    {[]acl.Binding{acl.Allow(me, describe, it), from("127.0.0.2", acl.Deny(me, describe, it))}, true},
		"a wider denial":              {[]acl.Binding{acl.Allow(me, describe, it), acl.Deny(acl.Everyone, kmsg.ACLOperationAll, prefix("r"))}, false},
		"a denial that implies none":  {[]acl.Binding{acl.Allow(me, read, it), acl.Deny(me, read, it)}, true},
		"a denial of what is implied": {[]acl.Binding{acl.Allow(me, read, it), acl.Deny(me, describe, it)}, false},
		"Create":                      {[]acl.Binding{acl.Allow(me, creating, it)}, false},
		"AlterConfigs":                {[]acl.Binding{acl.Allow(me, editSettings, it)}, false},
	} {
		s.with(c.acls, func() {
			if errs := errorsIn(ask[kmsg.Response](s.user, metadata(s.topic))); (len(errs) == 0) != c.describes {
				s.t.Errorf("%s: %v", name, errs)
			}
		})
	}
}

func beIdempotent(s *scene) {
	allow := func(p acl.Pattern) acl.Binding { return acl.Allow(s.principal, write, p) }
	deny := func(p acl.Pattern) acl.Binding { return acl.Deny(acl.Everyone, write, p) }
	for name, c := range map[string]struct {
		acls    []acl.Binding
		refusal *kerr.Error
	}{
		"one topic":             {[]acl.Binding{allow(acl.Topic("ab"))}, nil},
		"one that is denied":    {[]acl.Binding{allow(acl.Topic("ab")), deny(acl.Topic("ab"))}, kerr.ClusterAuthorizationFailed},
		"under a denial":        {[]acl.Binding{allow(acl.Topic("ab")), allow(prefix("ac")), deny(prefix("a"))}, kerr.ClusterAuthorizationFailed},
		"a prefix, partly":      {[]acl.Binding{allow(prefix("a")), deny(prefix("ab")), deny(acl.Topic("a"))}, nil},
		"everything but a part": {[]acl.Binding{allow(acl.Topic("*")), deny(prefix("a"))}, nil},
		"only reading":          {[]acl.Binding{acl.Allow(s.principal, read, acl.Topic("*"))}, kerr.ClusterAuthorizationFailed},
	} {
		s.with(c.acls, func() { wantErrors(s.t, name, ask[kmsg.Response](s.user, initProducer(nil)), c.refusal) })
	}
}

func tellAuthorizedOperations(s *scene) {
	s.grant([]right{{write, acl.Topic(s.topic)}, {editSettings, acl.Topic(s.topic)}, {deleting, acl.Group(s.group)}, {altering, acl.Cluster}, {creating, acl.Cluster}})
	req := metadata(s.topic, s.fresh)
	req.Version, req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = 10, true, true
	described := ask[*kmsg.MetadataResponse](s.user, req)
	for _, t := range described.Topics {
		if *t.Topic == s.topic && t.AuthorizedOperations != 1<<write|1<<describe|1<<editSettings|1<<describeSettings || *t.Topic == s.fresh && hasOperations(t.AuthorizedOperations) {
			s.t.Errorf("the operations on %s are %b", *t.Topic, t.AuthorizedOperations)
		}
	}
	if got := described.AuthorizedOperations; got != 1<<altering|1<<creating|1<<describe {
		s.t.Errorf("the operations on the cluster are %b", got)
	}
	groups := &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{s.group}, IncludeAuthorizedOperations: true}
	if got := achieve[*kmsg.DescribeGroupsResponse](s.user, groups).Groups[0].AuthorizedOperations; got != 1<<deleting|1<<describe {
		s.t.Errorf("the operations on the group are %b", got)
	}
	if made := achieve[*kmsg.CreateTopicsResponse](s.user, create(s.fresh)).Topics[0]; len(made.Configs) > 0 || made.ConfigErrorCode != kerr.TopicAuthorizationFailed.Code {
		s.t.Errorf("one who may not describe configs creates %+v", made)
	}
}

func hideTheNameOfAnID(s *scene) {
	req := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: 30_000, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID}}}
	for _, rights := range [][]right{nil, {{describe, acl.Topic(s.topic)}}} {
		s.grant(rights)
		resp := ask[kmsg.Response](s.user, req)
		if wantErrors(s.t, "DeleteTopics", resp, kerr.TopicAuthorizationFailed); namesTopic(s, resp) != (rights != nil) {
			s.t.Errorf("with %v the answer is %+v", rights, resp)
		}
	}
}

// openSession waits at the end of the topic, and returns the session's next request.
func (s *scene) openSession() *kmsg.FetchRequest {
	s.grant([]right{{read, acl.Topic(s.topic)}})
	first, next := fetch(1, s.topic), fetch(1)
	first.SessionEpoch = 0
	next.SessionID, next.SessionEpoch = achieve[*kmsg.FetchResponse](s.user, first).SessionID, 1
	if (next.SessionID == 0) != s.sessionless {
		s.t.Fatalf("the session's id is %d", next.SessionID)
	} else if s.sessionless {
		return first
	}
	return next
}

func revokeDuringASession(s *scene) {
	next := s.openSession()
	s.grant(nil)
	s.prepare(produce(s.topic))
	resp := ask[kmsg.Response](s.user, next)
	if wantErrors(s.t, "an incremental fetch", resp, kerr.TopicAuthorizationFailed); mentions(resp, secret) {
		s.t.Error("it has a record")
	}
}

func filterACLs(s *scene) {
	who := "User:" + s.otherUser
	all := []acl.Binding{
		acl.Allow(who, read, acl.Topic("orders")), acl.Allow(who, kmsg.ACLOperationAll, prefix("orders")), acl.Deny(who, read, prefix("ord")),
		acl.Allow(who, write, acl.Topic("*")), {Pattern: acl.Group("orders"), Principal: who, Host: "10.0.0.7", Operation: read},
	}
	s.settle(createACLs(all...))
	type filter = kmsg.DescribeACLsRequest
	named := func(name string, how kmsg.ACLResourcePatternType) func(*filter) {
		return func(f *filter) { f.ResourceName, f.ResourcePatternType = &name, how }
	}
	for want, narrow := range map[string]func(*filter){
		"01234": func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		"014":   named("orders", kmsg.ACLResourcePatternTypeAny),
		"04":    named("orders", kmsg.ACLResourcePatternTypeLiteral),
		"1":     named("orders", kmsg.ACLResourcePatternTypePrefixed),
		"123":   named("orders-eu", kmsg.ACLResourcePatternTypeMatch),
		"3":     named("*", kmsg.ACLResourcePatternTypeMatch),
		"":      named("order", kmsg.ACLResourcePatternTypeAny),
		"024":   func(f *filter) { f.Operation = read },
		"2":     func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny },
		"0123":  func(f *filter) { f.Host = new("*") },
		"4":     func(f *filter) { f.ResourceType = kmsg.ACLResourceTypeGroup },
	} {
		req, got := describeACLs(who), []byte(nil)
		narrow(req)
		for _, r := range achieve[*kmsg.DescribeACLsResponse](s.admin, req).Resources {
			got = append(got, '0'+byte(slices.IndexFunc(all, func(b acl.Binding) bool {
				return len(r.ACLs) == 1 && b.Kind == r.ResourceType && b.Name == r.ResourceName && b.PatternType() == r.ResourcePatternType &&
					b.Host == r.ACLs[0].Host && b.Operation == r.ACLs[0].Operation && b.Permission() == r.ACLs[0].PermissionType
			})))
		}
		if slices.Sort(got); string(got) != want {
			s.t.Errorf("a filter finds %q, want %q", got, want)
		}
	}
	req := deleteACLs(who)
	req.Filters = append(req.Filters, req.Filters[0])
	req.Filters[0].ResourceName, req.Filters[0].ResourcePatternType = new("orders-eu"), kmsg.ACLResourcePatternTypeMatch
	req.Filters[1].ResourceType = kmsg.ACLResourceTypeGroup
	if got := achieve[*kmsg.DeleteACLsResponse](s.admin, req).Results; len(got[0].MatchingACLs) != 3 || len(got[1].MatchingACLs) != 1 {
		s.t.Errorf("the filters deleted %+v", got)
	}
	eventually(s.t, "one ACL to be left", func() bool {
		left := achieve[*kmsg.DescribeACLsResponse](s.admin, describeACLs(who)).Resources
		return len(left) == 1 && left[0].ResourceName == "orders"
	})
}

func refuseBadACLs(s *scene) {
	who := "User:" + s.otherUser
	good := acl.Allow(who, read, acl.Topic(s.topic))
	for _, bad := range []acl.Binding{
		acl.Allow(who, read, acl.Topic("")), acl.Allow(s.otherUser, read, acl.Topic("t")),
		acl.Allow(who, altering, acl.Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "east"}),
	} {
		if got := ask[*kmsg.CreateACLsResponse](s.admin, createACLs(bad, good, good)).Results; got[0].ErrorCode != kerr.InvalidRequest.Code || got[1].ErrorCode != 0 || got[2].ErrorCode != 0 {
			s.t.Errorf("%s: %+v", bad, got)
		}
	}
}
