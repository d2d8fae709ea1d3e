//go:build shipping && linux

package shipping

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const oldVersion, newVersion = "v1.0.0-rc.1", "v1.0.0"

func TestDeployment(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("making namespaces needs root")
	}
	for _, tool := range []string{"ip", "nsenter", "setpriv", "dpkg", "curl", "jq", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Fatalf("%v; on Debian, install iproute2, util-linux, curl, jq and openssl", err)
		}
	}
	etcd, err := exec.LookPath(cmp.Or(os.Getenv("ETCD"), "etcd"))
	if err != nil {
		t.Fatalf("%v; run `make deploy-test`, or name etcd's binary in ETCD", err)
	}
	t.Log(strings.SplitN(run(t, "", etcd, "--version"), "\n", 2)[0])

	p := readPage(t)
	releases := map[string]string{oldVersion: pack(t, checkout, oldVersion), newVersion: pack(t, checkout, newVersion)}
	ways := map[string]string{"external": "With an external etcd", "embedded": "With the embedded etcd"}
	ran := 0
	for _, name := range slices.Sorted(maps.Keys(ways)) {
		t.Run(name, func(t *testing.T) {
			ran++
			d := deployment{world: newWorld(t, etcd), page: p, releases: releases}
			d.download(oldVersion)
			d.follow("The workstation", ways[name], "Install", "Copy the certificates", "Start", "A first user", "Health and readiness")
			d.checkHosts()
			d.checkEtcd()
			d.survive()
			d.purge()
		})
	}
	for heading := range p.scripts {
		if ran == len(ways) && !t.Failed() && !p.followed[heading] {
			t.Errorf("the commands under %q were not run", heading)
		}
	}
}

type deployment struct {
	*world
	page     page
	releases map[string]string
}

func (d deployment) follow(headings ...string) { d.page.follow(d.world, headings...) }

// download leaves one release in the workstation's folder, as the page expects.
func (d deployment) download(version string) {
	run(d.t, d.home(), "sh", "-c", `mkdir -p orders && rm -f orders/holdfast_* && cp "$0"/* orders`, d.releases[version])
}

// servers has the lines of the page's file of that name: host, role, name and port.
func (d deployment) servers() (servers [][]string) {
	for line := range strings.Lines(d.run("cat servers")) {
		servers = append(servers, strings.Fields(line))
	}
	return servers
}

// checkHosts requires that a host has the keys and data of its own servers, and of no other.
func (d deployment) checkHosts() {
	keys, data := map[string][]string{}, map[string][]string{}
	for _, s := range d.servers() {
		keys[s[0]] = append(keys[s[0]], s[2]+".key root holdfast 640")
		if s[1] == "broker" || s[1] == "etcd" {
			data[s[0]] = append(data[s[0]], s[2]+" holdfast")
		}
	}
	if len(keys) != len(d.hosts)-1 {
		d.t.Fatalf("the servers are on %d hosts: %v", len(keys), keys)
	}
	for address := range keys {
		for command, want := range map[string][]string{
			`find /etc/holdfast -name "*.key" -printf "%f %u %g %m\n"`:         keys[address],
			`find /var/lib/holdfast -mindepth 1 -maxdepth 1 -printf "%f %u\n"`: data[address],
		} {
			if got := d.on(address, command+" | sort"); got != strings.Join(slices.Sorted(slices.Values(want)), "\n") {
				d.t.Errorf("%s has\n%s\nand should have %q", address, got, want)
			}
		}
	}
	d.checkRunning(oldVersion)
}

// checkEtcd requires that etcd answers a server, and neither an operator nor a stranger.
func (d deployment) checkEtcd() {
	for name, admitted := range map[string]bool{"east-broker-1": true, "admin": false, "": false} {
		curl := "curl -sSf -m 30 --cacert certs/ca.pem https://10.3.0.1:2379/version"
		if name != "" {
			curl += fmt.Sprintf(" --cert certs/%[1]s.pem --key certs/%[1]s.key", name)
		}
		if out, err := d.try(curl); (err == nil) != admitted {
			d.t.Errorf("to the certificate %q, etcd says %q (%v)", name, out, err)
		}
	}
}

// checkRunning asks the binary that each server's process began with.
func (d deployment) checkRunning(version string) {
	d.t.Helper()
	for _, s := range d.servers() {
		process := fmt.Sprintf("/proc/$(cat /run/units/holdfast-%s@%s.pid)", s[1], s[2])
		if got := d.on(s[0], "stat -c %U "+process+" && "+process+"/exe version -o json | jq -r .version"); got != "holdfast\n"+version {
			d.t.Errorf("%s has the user and version %q, and should have holdfast and %s", s[2], got, version)
		}
	}
}

type status struct {
	Active, Bootstrap           string
	Term                        int
	Serving, Protected, Healthy bool
	Problems                    []string
}

// await waits until the region is active in the term and serves, and for whatever else is asked.
func (d deployment) await(what, active string, term int, also func(status) bool) (s status) {
	d.t.Helper()
	eventually(d.t, what, func() error {
		out, failure := d.try("holdfast status -o json")
		if s = (status{}); json.Unmarshal([]byte(out), &s) != nil {
			return fmt.Errorf("no JSON in %q: %w", out, failure)
		}
		if s.Active != active || s.Term != term || !s.Serving || !also(s) {
			return fmt.Errorf("the status is %+v", s)
		}
		return nil
	})
	return s
}

func (d deployment) survive() {
	healthy := func(s status) bool { return s.Healthy && s.Protected }
	app := startApplication(d.world, d.await("east is active", "east", 1, healthy).Bootstrap)
	app.writes("at first", 200)

	d.cut("east")
	d.await("west has taken over from east, which is cut off", "west", 2, func(s status) bool { return !s.Protected })
	app.writes("without east", 200)
	app.check()
	d.mend("east")
	d.await("east has rejoined", "west", 2, healthy)
	app.writes("with east as the standby", 200)

	d.cut("witness")
	d.await("the witness is missed", "west", 2, func(s status) bool { return s.Protected && !s.Healthy })
	app.writes("without the witness", 1000)
	d.await("the group is still protected", "west", 2, func(s status) bool { return s.Protected })
	d.mend("witness")
	d.await("the witness has rejoined", "west", 2, healthy)

	d.follow("Renew certificates", "Copy the certificates", "Back up")
	eventually(d.t, "a broker shows its new certificate", func() error {
		_, err := d.try("{ openssl s_client -connect 10.2.0.1:9092 </dev/null || true; } | openssl x509 | cmp - certs/west-broker-1.pem")
		return err
	})
	d.download(newVersion)
	d.follow("The workstation", "Install")
	d.checkRunning(oldVersion)
	d.follow("Upgrade")
	d.checkRunning(newVersion)
	d.await("the upgrade has caused no failover", "west", 2, healthy)
	app.writes("after the upgrade", 200)

	// East's copy is read too, to show that it rejoined with every record.
	d.run("holdfast switchover --to east --yes")
	d.await("east is active again", "east", 3, healthy)
	app.writes("after the switchover", 200)
	app.stop()
	app.writes("to the last", 0)
	app.check()
}

func (d deployment) purge() {
	const address, name = "10.1.0.1", "east-broker-1"
	d.on(address, "dpkg --purge holdfast")
	d.on(address, strings.Join([]string{
		"test ! -e /usr/bin/holdfast",
		"grep -qx 0 /run/units/holdfast-broker@" + name + ".status",
		"test -s " + filepath.Join("/var/lib/holdfast", name, "owner.json"),
		"test -s /etc/holdfast/certs/" + name + ".key",
	}, " && "))
}
