package golden

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/broker"
	"github.com/holdfast/holdfast/internal/etcddial"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/metadata/member"
	"github.com/holdfast/holdfast/regions"
)

// Each format is given version 99, with a checksum that is right. The records of the internal topics and
// the link's hello are tested so beside their code.

func refused(t *testing.T, what string, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%s of a later version: got %v, want an error that says %q", what, err, says)
	}
}

var firstVersion = regexp.MustCompile(`^([^\n]*?"?version"?: ?)\d+`)

func raiseText(data []byte) []byte { return firstVersion.ReplaceAll(data, []byte("${1}99")) }

// raiseEnvelope is for a file of the log's. The journal's envelope is only its header.
func raiseEnvelope(data []byte) []byte {
	data = bytes.Clone(data)
	end := len(data) - 4
	if bytes.HasPrefix(data, []byte("HFJN")) {
		end = 24
	}
	binary.BigEndian.PutUint32(data[4:], 99)
	binary.BigEndian.PutUint32(data[end:], crc32.Checksum(data[:end], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// raise changes the files that match, and returns a check that they are still so, which also undoes it.
func raise(t *testing.T, pattern string, how func([]byte) []byte) (stillSo func()) {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	old := map[string][]byte{}
	for _, path := range paths {
		old[path] = readFile(t, path)
		check(t, os.WriteFile(path, how(old[path]), 0o600))
	}
	return func() {
		for path, data := range old {
			if !bytes.Equal(readFile(t, path), how(data)) {
				t.Errorf("%s has been overwritten", path)
			}
			check(t, os.WriteFile(path, data, 0o600))
		}
	}
}

func testRaised(t *testing.T, release string) {
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	defer cancel()
	quiet := slog.New(slog.DiscardHandler)
	o := options(func(topology *regions.Topology) { unpack(t, release, topology, everyServer) })
	o.OnlyEtcd = true
	g := start(t, o)
	east, etcd := g.Topology.Brokers()[0], g.Topology.EtcdMembers()[0]

	config, err := g.Topology.Marshal()
	check(t, err)
	_, err = regions.Parse(raiseText(config), "holdfast.yaml")
	refused(t, "the configuration", err, "version 99")
	_, err = metadata.ReadSnapshot(bytes.NewReader(raiseText(readFile(t, release, "snapshot.json"))))
	refused(t, "a snapshot", err, "version 99")

	for pattern, how := range map[string]func([]byte) []byte{
		"owner.json": raiseText, "metadata/copy.json": raiseText, "*/journal": raiseEnvelope, "*/checkpoint": raiseEnvelope, "*/*/origin": raiseEnvelope,
	} {
		stillSo := raise(t, filepath.Join(east.DataDir, pattern), how)
		refused(t, pattern, broker.Run(ctx, broker.Config{Topology: g.Topology, Name: east.Name, Logger: quiet}), "version 99")
		stillSo()
	}
	g.Stop(etcd.Name)
	stillSo := raise(t, filepath.Join(etcd.DataDir, "join", "record.json"), raiseText)
	refused(t, "a member's record", member.Run(ctx, member.Config{Topology: g.Topology, Name: etcd.Name, Logger: quiet}), "format version")
	stillSo()

	// A summary is rebuilt, and a tail is kept but not read.
	raise(t, filepath.Join(filepath.Dir(east.DataDir), "*", "*", "*", "*.summary"), raiseEnvelope)
	stillSo = raise(t, filepath.Join(east.DataDir, "*", "aside", "*", "*.tail"), raiseEnvelope)
	for _, s := range g.Topology.Servers() {
		g.Run(s.Name)
	}
	g.AwaitHealth()
	g.describe().mustMatch(t, readFile(t, release, "group.txt"), "tail")
	if report := g.salvaged(); len(report.Tails) > 0 || !strings.Contains(strings.Join(report.Unknown, "\n"), "version 99") {
		t.Errorf("a tail of a later version: %+v", report)
	}
	stillSo()

	for _, s := range g.Topology.Servers() {
		if s.Name != etcd.Name {
			g.Stop(s.Name)
		}
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"http://" + etcd.Client}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{etcddial.As(g.member().Identity())},
	})
	check(t, err)
	defer client.Close()
	store, err := metadata.Open(g.member(), quiet)
	check(t, err)
	defer store.Close()
	for key, c := range map[string]struct{ value, says string }{
		"topics/later": {`{"version":99,"value":{}}`, "version 99"}, "later/kind": {`{"version":1,"value":{}}`, "unknown kind"},
	} {
		_, err = client.Put(ctx, "/holdfast/test/"+key, c.value)
		check(t, err)
		refused(t, "etcd's "+key, store.Refresh(ctx), c.says)
		_, err = client.Delete(ctx, "/holdfast/test/"+key)
		check(t, err)
	}
}
