package regions

import (
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/holdfast/holdfast/internal/hostname"
)

// address is hostPort for an address that nothing else in the file may have.
func (v *validator) address(at *string, who string) (machine string) {
	if machine = v.hostPort(at, who); machine != "" {
		v.unique(at, "address", *at)
	}
	return machine
}

// hostPort checks a host:port and puts it in its plain form. It returns a name for the machine, or
// "" if the address has a problem.
func (v *validator) hostPort(at *string, who string) (machine string) {
	if !v.require(at, who, `"10.0.0.1:9092"`) {
		return ""
	}
	key := v.origins[at].key
	if strings.Contains(*at, "@") { // It is not repeated, for it may hold a password.
		v.report(at, "%s has a user or a password, which would not be sent; write only host:port", key)
		return ""
	}
	if _, bare, found := strings.Cut(*at, "://"); found {
		v.report(at, "%s %q is a URL; write only host:port, as in %q", key, *at, strings.TrimSuffix(bare, "/"))
		return ""
	}
	host, digits, err := net.SplitHostPort(*at)
	if err != nil {
		v.report(at, `%s %q is not host:port; write it as "10.0.0.1:9092", "[fd00::1]:9092", or ":9092" for loopback`, key, *at)
		return ""
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		v.report(at, "%s %q has no valid port; use 1 to 65535", key, *at)
		return ""
	}
	switch host = hostname.Plain(host); {
	case !hostname.Valid(host):
		v.report(at, "%s %q has no valid host; use an IP address or a DNS name", key, *at)
		return ""
	case hostname.Unspecified(host):
		v.report(at, "%s %q cannot be dialled; use the host's own IP address or name, and add `listen: %q`", key, *at, host)
		return ""
	case strings.Contains(host, "%"):
		v.report(at, "%s %q names an interface, which means nothing to another host; use an address that is not link-local", key, *at)
		return ""
	}
	*at = net.JoinHostPort(host, strconv.FormatUint(port, 10))
	return hostname.Machine(host)
}

// dataDir makes a data folder absolute, and checks that it overlaps no other on its machine.
// Different machines may well use the same path.
func (v *validator) dataDir(at *string, who, machine string) {
	if !v.require(at, who, "data/east-1") {
		return
	}
	if strings.HasPrefix(*at, "~") || strings.HasPrefix(*at, "$") {
		v.report(at, "data_dir %q is not expanded as in a shell; write the path in full, or relative to this file", *at)
		return
	}
	if strings.ContainsFunc(*at, unicode.IsControl) {
		v.report(at, "data_dir %q has a control character; remove it", *at)
		return
	}
	if !filepath.IsAbs(*at) {
		*at = filepath.Join(v.folder, *at)
	}
	*at = filepath.Clean(*at)
	if machine == "" {
		return
	}
	for _, other := range v.folders[machine] {
		if within(*at, *other) || within(*other, *at) {
			v.report(at, "data_dir %s overlaps the one on line %d, on the same host; give each server a folder of its own", *at, v.origins[other].line)
			return
		}
	}
	v.folders[machine] = append(v.folders[machine], at)
}

// within says whether one clean path is the folder or lies below it.
func within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	return ok && (rest == "" || rest[0] == '/')
}
