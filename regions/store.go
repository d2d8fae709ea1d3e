package regions

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultS3Region = "us-east-1"
	maxPrefixBytes  = 256

	defaultTierCacheMB = 128
	minTierCacheMB     = 32
	maxTierCacheMB     = 65536
)

var (
	bucketName  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	storePrefix = regexp.MustCompile(`^([A-Za-z0-9_-][A-Za-z0-9._-]*/)+$`)
	accessKey   = regexp.MustCompile(`^[A-Za-z0-9_.@:+-]{1,256}$`)
)

// ObjectStore is where a cluster keeps the older segments of tiered topics. It has a Folder or an Endpoint.
// Its files are relative to the configuration, and absolute once loaded. Only that cluster's brokers read them.
type ObjectStore struct {
	// Folder must exist, and be the same folder to every broker of the cluster.
	Folder string `yaml:"folder,omitempty"`

	// Endpoint is the http or https address of a server that speaks S3.
	Endpoint string `yaml:"endpoint,omitempty"`
	Bucket   string `yaml:"bucket,omitempty"`
	// Prefix begins every key. Once loaded it is empty, or ends in "/".
	Prefix string `yaml:"prefix,omitempty"`
	// S3Region is what requests are signed for. It defaults to us-east-1.
	S3Region string `yaml:"s3_region,omitempty"`
	// CAFile defaults to the system's authorities.
	CAFile string `yaml:"ca_file,omitempty"`
	// AccessKey is the key's id. Exactly one of SecretKeyFile and SecretKeyEnv says where its secret is.
	AccessKey     string `yaml:"access_key,omitempty"`
	SecretKeyFile string `yaml:"secret_key_file,omitempty"`
	SecretKeyEnv  string `yaml:"secret_key_env,omitempty"`
}

// ObjectStore is nil for a region that has none.
func (t *Topology) ObjectStore(region string) *ObjectStore {
	for _, r := range t.Sites() {
		if r.Name == region {
			return r.ObjectStore
		}
	}
	return nil
}

// CanTier reports whether the clusters have object stores. Either all do or none.
func (t *Topology) CanTier() bool {
	return slices.ContainsFunc(t.Sites(), func(r Region) bool { return r.ObjectStore != nil })
}

// place says where the objects are, and has no secret.
func (s *ObjectStore) place() string {
	if s.Folder != "" {
		return s.Folder
	}
	return strings.TrimSuffix(s.Endpoint+"/"+s.Bucket+"/"+s.Prefix, "/")
}

func (v *validator) objectStores(t *Topology) {
	var sound []*ObjectStore
	for i := range t.Regions {
		r := &t.Regions[i]
		s, before := r.ObjectStore, len(v.problems)
		switch {
		case v.origins[&r.Brokers].broken || v.origins[&r.ObjectStore].broken:
		case s == nil && len(r.Brokers) > 0 && t.CanTier():
			v.report(&r.ObjectStore, "region %q has no object_store, so it could not hold the others' tiered topics; give each cluster one, or none", r.Name)
		case s == nil:
		case len(r.Brokers) == 0:
			v.report(s, "region %q has an object_store but no brokers to use it; move it to a region with brokers", r.Name)
		default:
			if v.objectStore(s, r); len(v.problems) > before || v.origins[s].broken {
				continue
			}
			// Each cluster would collect the other's objects as orphans. Like paths on different hosts are different folders.
			for _, other := range sound {
				if (within(s.place(), other.place()) || within(other.place(), s.place())) && (s.Folder == "" || t.shareHost(s, other)) {
					v.report(s, "this object_store overlaps the one on line %d; give each cluster its own, in its own region", v.origins[other].line)
				}
			}
			sound = append(sound, s)
		}
	}
	if at := &t.Policy.Storage.TierCacheMB; !v.origins[at].given {
		*at = defaultTierCacheMB
	} else if *at < minTierCacheMB || *at > maxTierCacheMB {
		v.report(at, "storage.tier_cache_mb %d is out of range; use %d to %d", *at, minTierCacheMB, maxTierCacheMB)
	}
}

// shareHost reports whether brokers that use one store run beside brokers that use the other.
func (t *Topology) shareHost(a, b *ObjectStore) bool {
	users := map[string]*ObjectStore{}
	for _, broker := range t.Brokers() {
		if s := t.ObjectStore(broker.Region); s == a || s == b {
			host := broker.Link[:max(strings.LastIndex(broker.Link, ":"), 0)]
			if first := users[host]; first != nil && first != s {
				return true
			}
			users[host] = s
		}
	}
	return false
}

func (v *validator) objectStore(s *ObjectStore, r *Region) {
	switch {
	case v.origins[s].broken || v.origins[&s.Folder].broken || v.origins[&s.Endpoint].broken:
	case s.Folder == "" && s.Endpoint == "":
		v.report(s, "object_store has no folder and no endpoint; add one, such as `endpoint: https://s3.eu-west-1.amazonaws.com`")
	case s.Folder == "":
		v.bucket(s)
	case *s != ObjectStore{Folder: s.Folder}:
		v.report(&s.Folder, "object_store has a folder, and keys that are for S3; remove one or the other")
	default:
		v.file(&s.Folder)
		s.Folder = filepath.Clean(s.Folder)
		for _, b := range r.Brokers {
			if b.DataDir != "" && (within(s.Folder, b.DataDir) || within(b.DataDir, s.Folder)) {
				v.report(&s.Folder, "folder %s overlaps the data_dir of %s; choose one that all the cluster's brokers share, and that outlives each", s.Folder, b.Name)
			}
		}
	}
}

// bucket repeats no value that may be a secret in the wrong place.
func (v *validator) bucket(s *ObjectStore) {
	u, err := url.Parse(s.Endpoint)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || len(s.Endpoint) > maxURLBytes {
		v.report(&s.Endpoint, "endpoint is not an http or https address; write it as https://s3.eu-west-1.amazonaws.com")
	} else if u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		v.report(&s.Endpoint, "endpoint has more than a host and a port; give the bucket, the prefix and the access_key apart")
	} else if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		v.report(&s.Endpoint, "endpoint has no valid port; use 1 to 65535")
	} else if s.Endpoint = u.Scheme + "://" + strings.ToLower(u.Host); u.Scheme == "http" && s.CAFile != "" {
		v.report(&s.CAFile, "ca_file has no use with an http endpoint; write https, or remove it")
	}
	if v.require(&s.Bucket, "object_store", "holdfast-east") && (!bucketName.MatchString(s.Bucket) || strings.Contains(s.Bucket, "..")) {
		v.report(&s.Bucket, "bucket %q is not a bucket's name; use 3 to 63 of a-z, 0-9, '.' and '-', and give any path as the prefix", s.Bucket)
	}
	if s.Prefix = strings.Trim(s.Prefix, "/"); s.Prefix != "" {
		if s.Prefix += "/"; len(s.Prefix) > maxPrefixBytes || !storePrefix.MatchString(s.Prefix) {
			v.report(&s.Prefix, "prefix %.100q is not safe in keys; use up to %d of a-z, A-Z, 0-9, '.', '_', '-' and '/', with no name beginning with '.'", s.Prefix, maxPrefixBytes)
		}
	}
	if v.origins[&s.S3Region].given {
		v.name(&s.S3Region)
	} else {
		s.S3Region = defaultS3Region
	}
	v.file(&s.CAFile)
	if v.require(&s.AccessKey, "object_store", "holdfast") && !accessKey.MatchString(s.AccessKey) {
		v.report(&s.AccessKey, "access_key is not the id of a key; give the id here, and its secret in secret_key_file or secret_key_env")
	}
	v.secret(&s.SecretKeyFile, &s.SecretKeyEnv, "object_store", "secret_key", "s3")
}
