package main

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast/holdfast/runbooks"
)

func TestRulesAndDashboardNeedNoConfiguration(t *testing.T) {
	u := newUser(t)
	u.expect(exitOK, "monitoring", "rules").prints(runbooks.AlertRules)
	u.expect(exitOK, "monitoring", "dashboard").prints(runbooks.Dashboard)
	u.expect(exitUsage, "monitoring").mentions("scrape")
	u.expect(exitUsage, "monitoring", "scrape").mentions(defaultConfig)
}

func TestScrapeConfiguration(t *testing.T) {
	const (
		clusters = "version: 1\ngroup: '007'\nregions:\n  - {name: east, kind: kafka, bootstrap: '127.0.0.1:1'}\n  - {name: west, kind: kafka, bootstrap: '127.0.0.1:2'"
		pair     = clusters + ", mirrors: [{name: worker, http: '[::1]:9101'}]}\n"
		secure   = pair + "security: {certificates: /certs, ca_file: /pki/servers.pem, readers: [prometheus, other]}\n"
	)
	u := newUser(t)
	scrape := func(config string, status int, flags ...string) result {
		if err := os.WriteFile(filepath.Join(u.home, "h.yaml"), []byte(config), 0o644); err != nil {
			t.Fatal(err)
		}
		return u.expect(status, append([]string{"monitoring", "scrape", "--config", "h.yaml"}, flags...)...)
	}
	job := func(config string, flags ...string) scrapeJob {
		var file map[string][]scrapeJob
		if err := yaml.Unmarshal([]byte(scrape(config, exitOK, flags...).stdout), &file); err != nil {
			t.Fatal(err)
		}
		return file["scrape_configs"][0]
	}

	labels := map[string]string{"job": "holdfast", "group": "007", "instance": "worker", "site": "west", "server_role": "mirror"}
	if j := job(pair); j.Scheme != "" || j.TLS != nil || len(j.Targets) != 1 || j.Targets[0].Addresses[0] != "[::1]:9101" || !maps.Equal(j.Targets[0].Labels, labels) {
		t.Errorf("without security: %+v", j)
	}
	if j := job(secure); j.Scheme != "https" || *j.TLS != (scrapeTLS{"/pki/servers.pem", "/certs/prometheus.pem", "/certs/prometheus.key"}) {
		t.Errorf("with security: %s and %+v", j.Scheme, j.TLS)
	}
	if j := job(secure, "--reader", "other", "--certificates", "/a: #b"); *j.TLS != (scrapeTLS{"/a: #b/servers.pem", "/a: #b/other.pem", "/a: #b/other.key"}) {
		t.Errorf("on another host: %+v", j.TLS)
	}
	scrape(secure, exitUsage, "--reader", "admin").mentions("prometheus, other")
	scrape(pair+"security: {certificates: certs}\n", exitUsage).mentions("readers: [prometheus]")
	scrape(pair, exitUsage, "--reader", "prometheus").mentions("no `security:`")
	scrape(clusters+"}\n", exitUsage).mentions("no server")
}
