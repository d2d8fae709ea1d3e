package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var loopback = []string{"127.0.0.1"}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// found gives a folder with the server "broker", the operator "admin", the reader "viewer" and the user "app".
func found(t *testing.T) Folder {
	f := Folder(t.TempDir())
	must(t, f.Found("group"), f.IssueServer("broker", loopback, Lifetime))
	for _, user := range []string{"admin", "viewer", "app"} {
		must(t, f.IssueUser(user, Lifetime))
	}
	return f
}

func (f Folder) identity(certificate string) *Identity {
	return New(Config{
		ServersAuthority: f.Certificate(ServersAuthority), UsersAuthority: f.Certificate(UsersAuthority), Certificate: certificate,
		Members: func() []string { return []string{"broker", "mirror"} }, Operators: []string{"admin"}, Readers: []string{"viewer"},
	})
}

// meet gives what the server makes of the client, and the client's error.
func meet(t *testing.T, server, client *Identity) (Peer, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer ln.Close()
	met := make(chan Peer, 1)
	go func() {
		var peer Peer
		if socket, err := ln.Accept(); err == nil {
			_, peer, _ = server.Accept(t.Context(), socket) // The client's error says why.
			socket.Close()
		}
		met <- peer
	}()
	conn, err := client.Dial(t.Context(), ln.Addr().String())
	if err != nil {
		return Peer{}, err
	}
	defer conn.Close()
	return <-met, nil
}

func TestRoles(t *testing.T) {
	own, foreign := found(t), found(t)
	issued := func(name string, err error) string { must(t, err); return own.Certificate(name) }
	server := own.identity(own.Certificate("broker"))
	for _, c := range []struct {
		name        string
		certificate func() string
		role        Role
		flaw        string
	}{
		{"a server", func() string { return own.Certificate("broker") }, Member, ""},
		{"an operator", func() string { return own.Certificate("admin") }, Operator, ""},
		{"a reader", func() string { return own.Certificate("viewer") }, Reader, ""},
		{"a user", func() string { return own.Certificate("app") }, Nobody, ""},
		{"a user in a server's name", func() string { return issued("mirror", own.IssueUser("mirror", Lifetime)) }, Nobody, ""},
		{"a server in an operator's name", func() string { return issued("admin", own.IssueServer("admin", loopback, Lifetime)) }, Nobody, "no server of that name"},
		{"a client that the servers' authority signed", func() string {
			return issued("mirror", own.issue(ServersAuthority, "mirror", &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, Lifetime))
		}, Nobody, "not for use by a server"},
		{"a foreign server", func() string { return foreign.Certificate("broker") }, Nobody, "unknown authority"},
		{"a foreign operator", func() string { return foreign.Certificate("admin") }, Nobody, "unknown authority"},
		{"an expired operator", func() string { return issued("admin", own.IssueUser("admin", -time.Minute)) }, Nobody, "expired"},
		{"an expired server", func() string { return issued("mirror", own.IssueServer("mirror", loopback, -time.Minute)) }, Nobody, "expired"},
	} {
		client := own.identity(c.certificate())
		peer, err := meet(t, server, client)
		if must(t, err); peer.Role != c.role || (peer.Flaw == nil) != (c.flaw == "") || (c.flaw != "" && (!strings.Contains(peer.Flaw.Error(), c.flaw) || peer.Principal != "")) {
			t.Errorf("%s is %+v", c.name, peer)
		}
		if self, err := client.Self(); self.Role != c.role || (err == nil) != (c.flaw == "") {
			t.Errorf("%s takes itself for %v, %v", c.name, self, err)
		}
	}
	if peer := server.Who(nil); peer.Lacks(Reader) == nil {
		t.Errorf("plain text is %v", peer)
	}
}

func TestOnlyAMemberIsDialled(t *testing.T) {
	own, foreign := found(t), found(t)
	must(t, own.IssueServer("retired", loopback, Lifetime), own.IssueServer("mirror", []string{"elsewhere.example"}, Lifetime))
	for certificate, want := range map[string]string{
		foreign.Certificate("broker"): "unknown authority",
		own.Certificate("retired"):    "not one of this group's servers",
		own.Certificate("mirror"):     "127.0.0.1",
		own.Certificate("admin"):      "x509",
	} {
		if _, err := meet(t, own.identity(certificate), own.identity(own.Certificate("app"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", certificate, err, want)
		}
	}
}

func TestTheAuthoritiesMustDiffer(t *testing.T) {
	own := found(t)
	id := own.identity(own.Certificate("broker"))
	id.ServersAuthority = id.UsersAuthority
	if _, err := id.Self(); err == nil || !strings.Contains(err.Error(), "could pass for a server") {
		t.Errorf("got %v", err)
	}

	text, err := os.ReadFile(own.Certificate(ServersAuthority))
	must(t, err)
	block, _ := pem.Decode(text)
	for form, data := range map[string][]byte{"a byte order mark": append([]byte("\ufeff"), text...), "DER": block.Bytes} {
		must(t, os.WriteFile(own.Certificate(UsersAuthority), data, 0o644))
		if _, err := own.identity(own.Certificate("broker")).Self(); err == nil || !strings.Contains(err.Error(), "could pass for a server") {
			t.Errorf("with %s: got %v", form, err)
		}
	}
}

func TestAnOutsiderMeetsOnlyAcceptedFiles(t *testing.T) {
	own, foreign := found(t), found(t)
	must(t, own.IssueServer("etcd", loopback, Lifetime))
	etcd, home := own.identity(own.Certificate("etcd")), own.identity(own.Certificate("broker"))
	outward := home.Outward("", "")
	check := func(when string) {
		t.Helper()
		home.checked, outward.checked, etcd.checked = time.Time{}, time.Time{}, time.Now().Add(time.Hour)
		if peer, err := meet(t, etcd, outward); err != nil || peer.Role != Member {
			t.Errorf("%s etcd meets %+v, %v", when, peer, err)
		}
	}
	check("at first")
	must(t, own.IssueServer("broker", loopback, -time.Minute))
	check("with an expired replacement")
	must(t, own.IssueServer("broker", loopback, Lifetime), os.Rename(foreign.Certificate(ServersAuthority), own.Certificate(ServersAuthority)))
	check("with a foreign authority")

	other := found(t)
	peer, err := meet(t, other.identity(other.Certificate("broker")), home.Outward(other.Certificate(ServersAuthority), other.Certificate("admin")))
	if must(t, err); peer.Name != "admin" {
		t.Errorf("with files of its own it is %+v", peer)
	}
}

func TestABadReplacementIsIgnored(t *testing.T) {
	take := func(to, from Folder, name string, extensions ...string) (err error) {
		for _, e := range extensions {
			err = errors.Join(err, os.Rename(filepath.Join(string(from), name+e), filepath.Join(string(to), "broker"+e)))
		}
		return err
	}
	for name, spoil := range map[string]func(Folder) error{
		"half written": func(f Folder) error { return os.Truncate(f.Certificate("broker"), 100) },
		"missing":      func(f Folder) error { return os.Remove(f.Certificate("broker")) },
		"another key":  func(f Folder) error { return take(f, f, "app", ".key") },
		"foreign":      func(f Folder) error { return take(f, found(t), "broker", ".key", ".pem") },
		"expired":      func(f Folder) error { return f.IssueServer("broker", loopback, -time.Minute) },
		"a user's":     func(f Folder) error { return f.IssueUser("broker", Lifetime) },
		"another host": func(f Folder) error { return f.IssueServer("broker", []string{"elsewhere.example"}, Lifetime) },
		"another's": func(f Folder) error {
			return errors.Join(f.IssueServer("mirror", loopback, Lifetime), take(f, f, "mirror", ".key", ".pem"))
		},
		"its authority gone": func(f Folder) error {
			return os.Rename(found(t).Certificate(ServersAuthority), f.Certificate(ServersAuthority))
		},
	} {
		own, log := found(t), new(bytes.Buffer)
		id := own.identity(own.Certificate("broker"))
		id.Logger = slog.New(slog.NewTextHandler(log, nil))
		recheck := func() *material {
			id.checked = time.Time{}
			m, err := id.material()
			must(t, err)
			return m
		}
		authority, err := os.ReadFile(own.Certificate(ServersAuthority))
		before := recheck()
		must(t, err, spoil(own))
		if recheck(); recheck() != before || strings.Count(log.String(), "the old ones stay") != 1 {
			t.Errorf("%s: it was taken, or not told once: %s", name, log)
		}
		must(t, os.WriteFile(own.Certificate(ServersAuthority), authority, 0o644), own.IssueServer("broker", loopback, Lifetime))
		if recheck() == before {
			t.Errorf("%s: the good one after it was not taken", name)
		}
	}
}

func TestIssuingReplacesNoAuthority(t *testing.T) {
	own := found(t)
	for _, name := range []string{"ca", "Users-CA", "../out", "private/ca", ""} {
		if own.IssueUser(name, Lifetime) == nil {
			t.Errorf("%q was issued", name)
		}
	}
	if own.Found("group") == nil {
		t.Error("the authorities were founded again")
	}
	for _, key := range []string{own.authorityKey(ServersAuthority), KeyFile(own.Certificate("admin"))} {
		if info, err := os.Stat(key); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", key, info, err)
		}
	}
}

func TestNeitherStrangersNorUsersKeepAMemberOut(t *testing.T) {
	var door Door
	enter := func() (*Visit, net.Conn) {
		near, far := net.Pipe()
		return door.Enter(near), far
	}
	open := func(far net.Conn) bool { return !errors.Is(far.SetDeadline(time.Time{}), io.ErrClosedPipe) }
	admit := func(role Role) (*Visit, error) {
		v, _ := enter()
		return v, v.Admit(Peer{Role: role})
	}
	member, membersEnd := enter()
	must(t, member.Admit(Peer{Role: Member}))
	_, oldest := enter()
	for range MaxStrangers - 1 {
		enter()
	}
	if !open(oldest) {
		t.Error("a stranger was cut within the limit")
	}
	for role, limit := range map[Role]int{Reader: MaxUsers, Member: MaxMembers - 1} {
		var last *Visit
		for range limit {
			v, err := admit(role)
			must(t, err)
			last = v
		}
		if _, err := admit(role); err == nil {
			t.Errorf("one too many with the role %s was admitted", role)
		}
		last.Leave()
		_, err := admit(role)
		must(t, err)
	}
	if open(oldest) || !open(membersEnd) {
		t.Error("the wrong connection has made room")
	}
}

func TestRefusalsDoNotFloodTheLog(t *testing.T) {
	var r refusals
	now, told := time.Now(), 0
	for range 100 {
		if _, tell := r.add(now); tell {
			told++
		}
	}
	if leftOut, tell := r.add(now.Add(time.Minute)); told != refusalsPerMinute || !tell || leftOut != 100-told {
		t.Errorf("%d were told, and then %d left out: %v", told, leftOut, tell)
	}
}
