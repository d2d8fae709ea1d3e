package main

import (
	"slices"
	"strings"
	"testing"
)

func TestByteRates(t *testing.T) {
	for text, want := range map[string]string{
		"1B": "1 B/s", "1024B": "1 KiB/s", "500kB": "500 kB/s", " 1.5 mib/s ": "1536 KiB/s", "10MB": "10 MB/s", "2GiB": "2 GiB/s",
		"": "", "1024": "", "0B": "", "-1B": "", "0.1B": "", "10Mb": "", "10M": "", "10Mbit": "", "1e3": "", "99999999999GiB": "",
	} {
		if rate, err := parseByteRate(text); (err != nil) != (want == "") || err == nil && formatByteRate(rate) != want {
			t.Errorf("%q gave %v, %v, want %q", text, rate, err, want)
		}
	}
}

func (u user) checkQuotas() {
	u.expect(exitUsage, "quota", "set", "--produce", "1MB").mentions("whose quota")
	u.expect(exitUsage, "quota", "set", "--user", "a").mentions("--produce, --consume or both")
	u.expect(exitUsage, "quota", "set", "--user", "a", "--default-user", "--produce", "1").mentions("not both")
	u.expect(exitUsage, "quota", "set", "--user", "a", "--consume", "fast").mentions("--consume", "not a rate")
	u.expect(exitFailed, "quota", "set", "--user", "\xff", "--consume", "1kB").mentions("UTF-8")

	// The broker that lists may be a moment behind the one that changed.
	awaitListed := func(want ...listedQuota) {
		u.eventually("the list to show the change", func() bool {
			var got []listedQuota
			u.expect(exitOK, "quota", "list", "-o", "json").decode(&got)
			return slices.Equal(got, want)
		})
	}
	u.expect(exitOK, "quota", "set", "--user", "User:a\tb", "--default-client-id", "--produce", "1MiB", "--consume", "2MB").mentions("1 MiB/s")
	awaitListed(listedQuota{User: "a\tb", DefaultClient: true, Produce: 1 << 20, Consume: 2e6})
	u.eventually("the table", func() bool {
		return strings.Contains(u.expect(exitOK, "quota", "list").stdout, `user "a\tb", each client-id  1 MiB/s  2 MB/s`)
	})
	u.expect(exitOK, "quota", "remove", "--user", "a\tb").mentions("no such quota")
	u.expect(exitOK, "quota", "remove", "--user", "a\tb", "--default-client-id", "--produce")
	awaitListed(listedQuota{User: "a\tb", DefaultClient: true, Consume: 2e6})
	u.expect(exitOK, "quota", "remove", "--user", "a\tb", "--default-client-id")
	awaitListed()
}
