package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadUsageExitsWithTwo(t *testing.T) {
	for args, message := range map[string]string{
		"stats":                                   "status",
		"status --wat":                            "--wat",
		"status -o yaml":                          "text or json",
		"help stats":                              "status",
		"version --from a:1":                      "unknown flag",
		"switchover west":                         "switchover --to REGION",
		"failover --from a:1 --to b:1":            "--config FILE",
		"produce t hello":                         "< FILE",
		"quota set --user a --produce 10Mb":       "looks like bits",
		"status now":                              "now",
		"status":                                  defaultConfig,
		"up --base-port 80":                       "out of range",
		"up --rtt -1ms":                           "out of range",
		"up --rtt 30s":                            "out of range",
		"up --rtt 30":                             "missing unit",
		"wan":                                     "wan.json",
		"up --base-port 65500":                    "out of range",
		"up --config elsewhere.yaml":              "--dir",
		"down --dir=":                             "--dir is empty",
		"drill":                                   "drill name",
		"drill meteor":                            "zone-loss",
		"drill zone-loss --leaders near":          "in-zone",
		"drill zone-loss --max-rto -1s":           "negative",
		"drill zone-loss --standby-lag 1h":        "out of range",
		"topic":                                   "create",
		"topic make":                              "choose alter, create",
		"topic create":                            "topic name",
		"topic create t --partitions 0":           "at least 1",
		"topic create t --set retention":          "key=value",
		"topic alter t":                           "--set or --unset",
		"topic alter t --unset a=1":               "a setting's name",
		"topic alter t --set a=1 --unset a":       "more than once",
		"produce":                                 "topic name",
		"produce t --timeout 1ms":                 "at least 1s",
		"consume t --max -1":                      "negative",
		"switchover":                              "--to",
		"switchover --to west --timeout 0s":       "out of range",
		"switchover --to west --accept-data-loss": "unknown flag",
		"failover --to west --expect-active=":     "is empty",
		"pause":                                   "--reason",
		"pause --reason \x1b[2J":                  "printable",
		"standby":                                 "add, remove or set",
		"standby add":                             "one region",
		"standby add south --mode=":               "sync or async",
		"standby set south":                       "sync or async",
		"standby remove south --mode sync":        "unknown flag",
		"history --last -1":                       "negative",
		"verify --interval 0s":                    "at least 1s",
		"verify --wait -1s":                       "negative",
		"recover":                                 "--to",
		"etcd reset":                              "--name",
		"broker --name b --log-format xml":        "text or json",
		"controller --name c --log-level loud":    "debug, info, warn or error",
		"mirror --pprof":                          "--http",
		"broker":                                  "--name",
		"etcd --name e --config absent.yaml":      "absent.yaml",
	} {
		t.Run(args, func(t *testing.T) {
			u := newUser(t)
			u.expect(exitUsage, strings.Fields(args)...).mentions(message)
			if left, err := os.ReadDir(u.home); err != nil || len(left) > 0 {
				t.Errorf("left %v behind (%v)", left, err)
			}
		})
	}
}

func TestHelpListsTheCommands(t *testing.T) {
	newUser(t).expect(exitOK, "--help").mentions("up", "down", "drill", "status", "topic", "produce", "consume", "broker", "mirror", "controller", "etcd")
}

func TestTheFlagOutranksTheEnvironment(t *testing.T) {
	u := newUser(t)
	u.env = []string{configVariable + "=from-environment.yaml"}
	u.expect(exitUsage, "status").mentions("from-environment.yaml")
	u.expect(exitUsage, "status", "--config", "from-flag.yaml").mentions("from-flag.yaml")
}

func TestStatusPrintsJSONEvenForABadConfiguration(t *testing.T) {
	u := newUser(t)
	if err := os.WriteFile(filepath.Join(u.home, "bad.yaml"), []byte("version: 1\nregoins: []\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	var s status
	r := u.expect(exitUsage, "status", "--config", "bad.yaml", "-o", "json")
	r.mentions("bad.yaml:2")
	if r.decode(&s); s.Protected {
		t.Error("protected")
	}
}

func TestDownNeedsADeployment(t *testing.T) {
	newUser(t).expect(exitFailed, "down", "--dir", "nowhere").mentions("no deployment in nowhere")
}
