package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/starter"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// localSites are those of the example, which runs as it is on one machine.
var localSites = []string{"east=127.0.0.1", "west=127.0.0.1", "witness=127.0.0.1"}

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a configuration for two regions and a witness, and its certificates",
		Long: `Write a commented holdfast.yaml for two regions and a witness, and its certificates. Nothing is overwritten.

The first two sites are the clusters. Each gets a broker on each of its hosts, or three on its only one. The
third is the witness. With no --site, all is on 127.0.0.1, and the data is beside the file: an example to edit.`,
		Example: "  holdfast init --group orders --site east=10.1.0.1,10.1.0.2,10.1.0.3 --site west=10.2.0.1,10.2.0.2,10.2.0.3 --site witness=10.3.0.1",
		Args:    noArguments,
	}
	var draft starter.Draft
	flags := cmd.Flags()
	dir := flags.String("dir", ".", "the `folder` to write in")
	flags.StringVar(&draft.Group, "group", "main", "the cluster group's `name`")
	sites := flags.StringArray("site", nil, "a site, as `NAME=HOST,…`; give it for each")
	etcd := flags.StringArray("external-etcd", nil, "the client `addresses` of an etcd that you run, in place of the embedded one")
	flags.StringVar(&draft.DataDir, "data-dir", "/var/lib/holdfast", "the `folder` on the hosts that gets one for each server")
	cmd.RunE = func(*cobra.Command, []string) error {
		if flags.Changed("config") || *dir == "" {
			return usagef("name the folder to write in with --dir")
		}
		if len(*sites) == 0 {
			if *sites = localSites; !flags.Changed("data-dir") {
				draft.DataDir = "data"
			}
		}
		for _, site := range *sites {
			name, hosts, found := strings.Cut(site, "=")
			if !found {
				return usagef("--site %q has no hosts; write it as east=10.1.0.1,10.1.0.2,10.1.0.3", site)
			}
			draft.Sites = append(draft.Sites, starter.Site{Name: strings.TrimSpace(name), Hosts: commaList(hosts)})
		}
		if draft.ExternalEtcd = commaList(*etcd...); flags.Changed("external-etcd") && len(draft.ExternalEtcd) == 0 {
			return usagef("--external-etcd is empty; list its members' client addresses, or leave it out")
		}
		path := filepath.Join(*dir, lab.ConfigFile)
		topology, err := writeDraft(draft, path)
		if err == nil {
			_, err = fmt.Print(initReport(topology, path))
		}
		return err
	}
	return cmd
}

func commaList(lists ...string) []string {
	return strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// writeDraft writes the file and its certificates, or neither.
func writeDraft(draft starter.Draft, path string) (*regions.Topology, error) {
	text, err := draft.File()
	if err != nil {
		return nil, err
	}
	topology, err := regions.Parse(text, path)
	if err != nil {
		return nil, fmt.Errorf("nothing was written, since these flags make a file that is not valid:\n%w", err)
	}
	taken := func(path string, err error) error {
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists, so nothing was written; move it away, or give --dir another folder", path)
		}
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, taken(path, err)
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	certificates := topology.Security.Certificates
	if err := os.Mkdir(certificates, 0o755); err != nil {
		return nil, errors.Join(taken(certificates, err), os.Remove(path))
	}
	if err := topology.Issuer().Found(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(certificates), os.Remove(path))
	}
	return topology, nil
}

func initReport(t *regions.Topology, path string) string {
	var p page
	folder, config := filepath.Join(filepath.Dir(path), filepath.Base(t.Security.Certificates)), shellWord(path)
	p.line("Wrote %s, and its certificates in %s.", path, folder)
	whereFilesGo(&p, t, folder)
	p.line("\nNext:")
	p.line("  1. Read the file. If you change a host: holdfast certificate issue --servers --config %s", config)
	if len(t.ExternalEtcd) > 0 {
		host, _, _ := net.SplitHostPort(t.ExternalEtcd[0])
		p.line("     etcd must speak TLS, and trust %s.pem. For each member: holdfast certificate issue etcd-1 --host %s --config %s",
			trust.ServersAuthority, shellWord(host), config)
	}
	p.line("  2. Copy the files, and start each server on its host: holdfast broker --name %s --config %s", t.Brokers()[0].Name, lab.ConfigFile)
	p.line("     The others are holdfast %s. docs/deploy.md does this with systemd.", either(len(t.ExternalEtcd) > 0, "mirror and controller", "mirror, controller and etcd"))
	p.line("  3. Check it all: holdfast doctor --config %s", config)
	return p.aligned()
}

func whereFilesGo(p *page, t *regions.Topology, folder string) {
	p.line("\nEvery host needs the file, %[1]s/%[2]s.pem and %[1]s/%[3]s.pem, and %[1]s/NAME.pem and %[1]s/NAME.key for each of its servers:",
		filepath.Base(folder), trust.ServersAuthority, trust.UsersAuthority)
	var hosts []string
	names := map[string][]string{}
	for _, s := range t.Servers() {
		host, _, _ := net.SplitHostPort(s.HTTP) // It has been validated.
		if names[host] = append(names[host], s.Name); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	for _, host := range hosts {
		p.line("  %s\t%s", host, strings.Join(names[host], " "))
	}
	p.line("\nKeep these off the servers:")
	p.line("  %s\tsigns certificates, so whoever has it can be anyone", filepath.Join(folder, trust.PrivateFolder))
	p.line("  %s\tis an operator's, for commands", filepath.Join(folder, t.Security.Operators[0]+".key"))
}
