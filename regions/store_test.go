package regions

import (
	"reflect"
	"strings"
	"testing"
)

// stored is two clusters on hosts of their own, with those object stores on lines 6 and 11.
func stored(east, west string) string {
	return `version: 1
group: orders
insecure: true
regions:
  - name: east
    object_store: ` + east + `
    brokers: [{name: e, id: 1, address: "10.1.0.1:1", link: "10.1.0.1:2", http: "10.1.0.1:3", data_dir: /data}]
    mirrors: [{name: em, http: "10.1.0.1:4"}]
    controller: {name: ec, link: "10.1.0.1:5", http: "10.1.0.1:6"}
  - name: west
    object_store: ` + west + `
    brokers: [{name: w, id: 2, address: "10.2.0.1:1", link: "10.2.0.1:2", http: "10.2.0.1:3", data_dir: /data}]
    mirrors: [{name: wm, http: "10.2.0.1:4"}]
    controller: {name: wc, link: "10.2.0.1:5", http: "10.2.0.1:6"}
external_etcd: 10.3.0.1:2379
`
}

const aBucket = "{endpoint: 'https://S3.example.com/', bucket: logs, prefix: /orders/east, access_key: id, secret_key_file: s3.secret}"

func TestObjectStoresAreFilledInAndWrittenBack(t *testing.T) {
	topology := parse(t, stored(aBucket, "{folder: objects/}"))
	east := ObjectStore{Endpoint: "https://s3.example.com", Bucket: "logs", Prefix: "orders/east/", S3Region: "us-east-1", AccessKey: "id", SecretKeyFile: "/etc/s3.secret"}
	if got := *topology.ObjectStore("east"); got != east || topology.ObjectStore("west").Folder != "/etc/objects" || !topology.CanTier() {
		t.Errorf("got %#v and %v", got, topology.ObjectStore("west"))
	}
	data, err := topology.Marshal()
	if err != nil || !reflect.DeepEqual(parse(t, string(data)).Regions, topology.Regions) {
		t.Errorf("%v:\n%s", err, data)
	}
	parse(t, stored(aBucket, strings.Replace(aBucket, "east", "eastern", 1)))
	parse(t, stored("{folder: /mnt/objects}", "{folder: /mnt/objects}"))
	if parse(t, stored("", "")).CanTier() {
		t.Error("a group without stores can tier")
	}
}

func TestMistakesInAnObjectStore(t *testing.T) {
	for problem, change := range map[string][2]string{
		"object_store has no folder and no endpoint":   {"endpoint: 'https://S3.example.com/', ", ""},
		"object_store has a folder, and keys":          {"{", "{folder: /objects, "},
		"endpoint is not an http or https address":     {"https://", "s3://"},
		"endpoint has more than a host":                {"com/", "com/logs"},
		"endpoint has more than a host and a port":     {"//S3", "//id:secret@S3"},
		"endpoint has no valid port":                   {"com/", "com:0"},
		"ca_file has no use":                           {"endpoint: 'https", "ca_file: ca.pem, endpoint: 'http"},
		"object_store has no bucket":                   {"bucket: logs, ", ""},
		`bucket "logs/east" is not a bucket's name`:    {"logs", "logs/east"},
		`prefix "orders/../east/" is not safe`:         {"orders/", "orders/../"},
		"object_store has no access_key":               {"access_key: id, ", ""},
		"access_key is not the id of a key":            {"key: id", "key: wJalr/K7MDENG"},
		"object_store has no secret_key":               {", secret_key_file: s3.secret", ""},
		"object_store has both":                        {"}", ", secret_key_env: S3}"},
		"folder /data/cold overlaps the data_dir of e": {aBucket, "{folder: /data/cold}"},
		`region "east" has no object_store`:            {aBucket, ""},
	} {
		refuses(t, stored(strings.Replace(aBucket, change[0], change[1], 1), "{folder: /objects}"), "6: "+problem)
	}
	const overlap = "11: this object_store overlaps the one on line 6"
	refuses(t, stored(aBucket, strings.Replace(aBucket, "/east", "", 1)), overlap)
	oneHost := strings.ReplaceAll(stored("{folder: /objects}", "{folder: /objects/west}"), "10.2.0.1:", "10.1.0.1:1")
	refuses(t, strings.Replace(oneHost, "data_dir: /data", "data_dir: /east", 1), overlap)
	refuses(t, stored("", "")+"policy: {storage: {tier_cache_mb: 1}}", "16: storage.tier_cache_mb 1 is out of range")
}
