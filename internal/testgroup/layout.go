package testgroup

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"testing"
)

// Ports come in blocks below the range that the kernel hands to outgoing connections, so that a
// stopped server finds its port free again. Listening on a block's first port claims the block.
const (
	firstPort = 12000
	blockSize = 64
	blocks    = 96
)

func claimPorts(t testing.TB) (next func() string) {
	port := firstPort - 1
	return func() string {
		if port++; (port-firstPort)%blockSize == 0 {
			port = claimBlock(t) + 1
		}
		return fmt.Sprintf("127.0.0.1:%d", port)
	}
}

func claimBlock(t testing.TB) (first int) {
	for block := range blocks {
		first = firstPort + block*blockSize
		if claim, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", first)); err == nil {
			t.Cleanup(func() { claim.Close() })
			return first
		}
	}
	t.Fatal("no block of ports is free")
	return 0
}

func layout(t testing.TB, o Options) []byte {
	address := claimPorts(t)
	var file bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&file, format+"\n", args...) }
	controller := func(site string) {
		line("    controller: {name: %s-controller, link: %q, http: %q}", site, address(), address())
	}
	etcd := func(name string) {
		line("    etcd: {name: %s, client: %q, peer: %q, http: %q, data_dir: %[1]s}", name, address(), address(), address())
	}
	line("version: 1\ngroup: test\nregions:")
	for r, region := range []string{"east", "west", "south"}[:max(o.Regions, 1)] {
		line("  - name: %s\n    brokers:", region)
		for i := 1; i <= max(o.Brokers, 1); i++ {
			line("      - {name: %s-broker-%d, id: %d, address: %q, link: %q, http: %q, data_dir: %[1]s-%[2]d}",
				region, i, 10*r+i, address(), address(), address())
		}
		if o.Regions > 1 {
			line("    mirrors:")
			for i := 1; i <= cmp.Or(o.Mirrors, 2); i++ {
				line("      - {name: %s-mirror-%d, http: %q}", region, i, address())
			}
		}
		if o.Tiered {
			line("    object_store: {folder: %q}", t.TempDir())
		}
		controller(region)
		if o.EtcdAtEachSite {
			etcd(region + "-etcd")
		}
	}
	if line("  - name: witness"); o.EtcdAtEachSite {
		etcd("witness-etcd")
	} else {
		etcd("etcd")
	}
	if o.Regions > 1 {
		controller("witness")
	}
	if o.Gateways > 0 {
		line("    gateways:")
	}
	for i := 1; i <= o.Gateways; i++ {
		line("      - {name: witness-gateway-%d, address: %q, http: %q}", i, address(), address())
	}
	if o.Regions > 2 {
		line("  - name: witness-2")
		controller("witness-2")
		if o.EtcdAtEachSite {
			etcd("witness-2-etcd")
		}
	}
	if o.StandbyTimeout != 0 || o.ScrubEvery != 0 {
		line("policy:")
	}
	if o.StandbyTimeout != 0 {
		line("  standby: {timeout: %s}", o.StandbyTimeout)
	}
	if o.ScrubEvery != 0 {
		line("  storage: {scrub_every: %s}", o.ScrubEvery)
	}
	if o.Secure {
		line("security: {certificates: certs, readers: [viewer]}")
	}
	return file.Bytes()
}
