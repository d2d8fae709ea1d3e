package rights

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// play runs all that Holdfast and Kafka must both pass.
func (c *cluster) play(t *testing.T) {
	for key := range c.served {
		if !slices.Contains(beforeLogin, key) && !slices.ContainsFunc(table, func(r row) bool { return r.key == key }) {
			t.Errorf("%s is served, and the table has no row for it", key.Name())
		}
	}
	for _, r := range table {
		ways := 1
		for _, n := range r.needs {
			ways = max(ways, len(n.anyOf))
		}
		t.Run(strings.TrimSpace(r.key.Name()+" "+r.name), func(t *testing.T) {
			if _, served := c.served[r.key]; !served {
				t.Fatal("the table has a request that is not served")
			}
			for way := range ways {
				s := c.scene(t)
				req := r.request(s)
				if way == 0 {
					r.refuse(s, req)
				}
				r.allow(s, req, way)
			}
		})
	}
	t.Run("logging in", c.logInWrongly)
	for name, test := range map[string]func(*scene){
		"part of a request":  refusePartOfARequest,
		"patterns":           matchPatterns,
		"idempotence":        beIdempotent,
		"operations":         tellAuthorizedOperations,
		"an id's name":       hideTheNameOfAnID,
		"an open session":    revokeDuringASession,
		"filters":            filterACLs,
		"ACLs that are none": refuseBadACLs,
	} {
		t.Run(name, func(t *testing.T) { test(c.scene(t)) })
	}
}

// refuse sends the request as nobody, with no right, and with every right but one that it needs.
func (r row) refuse(s *scene, req kmsg.Request) {
	t, before, versions := s.t, s.state(), s.served[r.key]
	atEachVersion := func(what string, want *kerr.Error) (last kmsg.Response) {
		t.Helper()
		for version := versions.MinVersion; version <= versions.MaxVersion; version++ {
			if version < r.since && r.key != kmsg.DescribeLogDirs {
				continue
			}
			req.SetVersion(version)
			// Old versions of DescribeLogDirs have no code, and must be empty all the same.
			if last = ask[kmsg.Response](s.user, req); version >= r.since {
				wantErrors(t, what, last, want)
			}
			if r.reveals != nil && r.reveals(s, last) {
				t.Errorf("%s, v%d tells too much: %+v", what, version, last)
			}
		}
		return last
	}

	req.SetVersion(versions.MaxVersion)
	stranger := s.stranger(t)
	if stranger.send(req); stranger.receive(req) != nil {
		t.Error("a client with no identity got an answer")
	}

	s.grant(nil)
	refusal := atEachVersion("with no right", r.needs[0].refusal)
	if ghost := s.ghostOf(); !r.byID && (!s.verbose || r.needs[0].refusal != kerr.ClusterAuthorizationFailed) {
		twin := r.request(ghost)
		twin.SetVersion(versions.MaxVersion)
		if other := ask[kmsg.Response](s.user, twin); !alike(refusal, other, s.prefix, ghost.prefix) {
			t.Errorf("the refusal tells what exists:\n%+v\n%+v", refusal, other)
		}
	}

	for _, n := range r.needs {
		var denied []right
		for _, one := range n.anyOf {
			denied = append(denied, one(s))
		}
		s.grant(everything, denied...)
		atEachVersion(fmt.Sprint("with every right but ", denied), n.refusal)
	}
	if after := s.state(); after != before {
		t.Errorf("a refused request changed something:\n%s\n%s", before, after)
	}
}

// alike compares answers about names that differ in their prefixes.
func alike(a, b kmsg.Response, prefixOfA, prefixOfB string) bool {
	return bytes.Equal(bytes.ReplaceAll(a.AppendTo(nil), []byte(prefixOfA), []byte(prefixOfB)), b.AppendTo(nil))
}

// allow shows that the request was refused for its rights alone, and that state would have shown its effect.
func (r row) allow(s *scene, req kmsg.Request, way int) {
	var enough []right
	for _, n := range r.needs {
		enough = append(enough, n.anyOf[min(way, len(n.anyOf)-1)](s))
	}
	s.grant(enough)
	before := s.state()
	req.SetVersion(s.served[r.key].MaxVersion)
	var resp kmsg.Response
	if r.outcome == nil {
		resp = achieve[kmsg.Response](s.user, req)
	} else {
		resp = ask[kmsg.Response](s.user, req)
		wantErrors(s.t, fmt.Sprint("with ", enough), resp, r.outcome)
	}
	if r.reveals != nil && !r.reveals(s, resp) {
		s.t.Errorf("with %v the answer is only %+v", enough, resp)
	}
	if r.changes {
		eventually(s.t, "the request's effect", func() bool { return s.state() != before })
	}
}

// logInWrongly shows that the requests which need no identity give none away.
func (c *cluster) logInWrongly(t *testing.T) {
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}
	guess := &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00admin\x00guess")}
	hungUp := func(what string, stranger conn, req kmsg.Request) {
		// The write may find the connection closed already.
		_, _ = stranger.socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
		if resp := stranger.receive(req); resp != nil && len(errorsIn(resp)) == 0 {
			t.Errorf("%s, %s got %+v", what, kmsg.NameForKey(req.Key()), resp)
		}
	}
	for _, steps := range [][]kmsg.Request{{&kmsg.ApiVersionsRequest{}}, {handshake}, {handshake, guess}} {
		stranger := c.stranger(t)
		for _, req := range steps {
			if resp := ask[kmsg.Response](stranger, req); req == guess {
				wantErrors(t, "a wrong password", resp, kerr.SaslAuthenticationFailed)
			} else {
				wantErrors(t, "before logging in", resp)
			}
		}
		hungUp("after "+kmsg.NameForKey(steps[len(steps)-1].Key()), stranger, metadata("any"))
	}
	stranger := c.stranger(t)
	must(t, stranger.socket.SetDeadline(time.Now().Add(patience)))
	hungUp("with no handshake", stranger, guess)
}
