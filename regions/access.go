package regions

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/textfile"
)

const maxBootstrap = 100

// Access is how to reach an Apache Kafka cluster. Its files are relative to the configuration, and
// absolute once loaded. Only Pair reads them, so brokers and etcd need not have them.
type Access struct {
	Bootstrap Addresses `yaml:"bootstrap,omitempty"`
	// Properties is a Kafka client's properties file, in place of TLS and SASL.
	Properties string `yaml:"properties,omitempty"`
	TLS        *TLS   `yaml:"tls,omitempty"`
	SASL       *SASL  `yaml:"sasl,omitempty"`
	// Principal is who the cluster takes Holdfast for, where it maps names by rules of its own.
	Principal string `yaml:"principal,omitempty"`
}

// Addresses are host:port. The file has a list, or one string with commas.
type Addresses []string

// TLS has PEM files.
type TLS struct {
	// CAFile defaults to the system's authorities.
	CAFile string `yaml:"ca_file,omitempty"`
	// CertFile is the client's certificate. KeyFile defaults to it.
	CertFile string `yaml:"cert_file,omitempty"`
	KeyFile  string `yaml:"key_file,omitempty"`
	// ServerName is what the brokers' certificates name, if not their hosts.
	ServerName string `yaml:"server_name,omitempty"`
	SkipVerify bool   `yaml:"skip_verify,omitempty"`
}

// SASL has exactly one of PasswordFile and PasswordEnv.
type SASL struct {
	Mechanism    string `yaml:"mechanism"`
	User         string `yaml:"user"`
	PasswordFile string `yaml:"password_file,omitempty"`
	PasswordEnv  string `yaml:"password_env,omitempty"`
}

func (v *validator) access(a *Access, who string) {
	if v.require(&a.Bootstrap, who, "kafka-1:9092,kafka-2:9092") {
		v.bootstrap(a)
	}
	v.file(&a.Properties)
	if a.Properties != "" && (a.SASL != nil || v.origins[&a.TLS].given || a.TLS != nil) {
		v.report(&a.Properties, "%s has both properties and tls or sasl; keep the credentials in one place", who)
	}
	if kind, name, _ := strings.Cut(a.Principal, ":"); a.Principal != "" && (kind == "" || name == "") {
		v.report(&a.Principal, "principal %q has no type; write it as the cluster's ACLs do, such as User:mirror", a.Principal)
	}
	if t := a.TLS; t != nil {
		v.file(&t.CAFile)
		v.file(&t.CertFile)
		v.file(&t.KeyFile)
		if t.KeyFile != "" {
			v.require(&t.CertFile, "tls with a key_file", "client.pem")
		}
	}
	if a.SASL != nil {
		v.sasl(a.SASL)
	}
}

// listener is what Kafka lets an address begin with, and ignores.
var listener = regexp.MustCompile(`(?i)^(PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL)://`)

func (v *validator) bootstrap(a *Access) {
	var addresses Addresses
	key := v.origins[&a.Bootstrap].key
	for i, entry := range a.Bootstrap {
		for address := range strings.FieldsFuncSeq(entry, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			at := new(listener.ReplaceAllString(address, ""))
			v.origins[at] = origin{key: key, line: cmp.Or(v.origins[&a.Bootstrap[i]].line, v.origins[&a.Bootstrap].line), given: true}
			if strings.Contains(address, "@") {
				v.report(at, "%s has a user or a password in an address; give only host:port, and the credentials apart", key)
			} else if v.hostPort(at, key) != "" && !slices.Contains(addresses, *at) {
				v.unique(at, "address", *at)
			}
			if addresses = append(addresses, *at); len(addresses) > maxBootstrap {
				v.report(&a.Bootstrap, "%s has over %d addresses; a few are enough, since they tell of the rest", key, maxBootstrap)
				return
			}
		}
	}
	if a.Bootstrap = addresses; len(addresses) == 0 {
		v.report(&a.Bootstrap, "%s has no address; give some, such as kafka-1:9092,kafka-2:9092", key)
	}
}

func (v *validator) sasl(s *SASL) {
	if v.require(&s.Mechanism, "sasl", string(auth.Scram512)) {
		mechanism, err := auth.ParseMechanism(s.Mechanism)
		if s.Mechanism = string(mechanism); err != nil {
			v.report(&s.Mechanism, "%v", err)
		}
	}
	v.require(&s.User, "sasl", "mirror")
	v.secret(&s.PasswordFile, &s.PasswordEnv, "sasl", "password", "kafka")
}

// file makes a path absolute. It repeats no value in a message: that may be a secret in the wrong place.
func (v *validator) file(at *string) {
	switch key := v.origins[at].key; {
	case *at == "":
	case strings.HasPrefix(*at, "~") || strings.HasPrefix(*at, "$"):
		v.report(at, "%s is not expanded as in a shell; write the path in full, or relative to this file", key)
	case strings.ContainsFunc(*at, unicode.IsControl) || strings.Contains(*at, "-----BEGIN"):
		v.report(at, "%s is not a file's name; put the contents in a file, and name that", key)
	case !filepath.IsAbs(*at):
		*at = filepath.Join(v.folder, *at)
	}
}

// secret checks a pair of keys, such as password_file and password_env, of which exactly one is set.
func (v *validator) secret(inFile, inEnv *string, owner, what, example string) {
	variable := strings.ToUpper(example + "_" + what)
	switch file, env := v.origins[inFile], v.origins[inEnv]; {
	case file.broken || env.broken:
	case file.given && env.given:
		v.report(inEnv, "%s has both %s and %s; remove one", owner, file.key, env.key)
	case env.given:
		if !variableName.MatchString(*inEnv) {
			v.report(inEnv, "%s is not the name of an environment variable; write only the name, such as %s", env.key, variable)
		}
	case !file.given:
		v.report(inFile, "%s has no %s; add `%s: %s.%[2]s` or `%[5]s: %s`", owner, what, file.key, example, env.key, variable)
	default:
		v.file(inFile)
	}
}

// Credentials reads the files and the variables that the access names.
func (a Access) Credentials() (c auth.Credentials, err error) {
	if a.Properties != "" {
		return auth.Load(a.Properties)
	}
	if a.TLS != nil {
		if c.TLS, err = a.TLS.load(); err != nil {
			return c, err
		}
	}
	if s := a.SASL; s != nil {
		c.Login = &auth.Login{Mechanism: auth.Mechanism(s.Mechanism), User: s.User}
		key, read := "password_file", auth.SecretFile
		if s.PasswordEnv != "" {
			key, read = "password_env", auth.SecretEnv
		}
		if c.Login.Password, err = read(cmp.Or(s.PasswordEnv, s.PasswordFile)); err != nil {
			return c, fmt.Errorf("sasl.%s: %w; it must name where the password is", key, err)
		}
	}
	return c, nil
}

func (t *TLS) load() (*auth.TLS, error) {
	loaded := &auth.TLS{ServerName: t.ServerName, SkipVerify: t.SkipVerify}
	var ca, certificate, key auth.Store
	for store, path := range map[*auth.Store]string{&ca: t.CAFile, &certificate: t.CertFile, &key: cmp.Or(t.KeyFile, t.CertFile)} {
		if path == "" {
			continue
		}
		var err error
		if store.Data, err = textfile.Read(path); err != nil {
			return nil, fmt.Errorf("tls: %s: %w", path, err)
		}
	}
	var err error
	if t.CAFile != "" {
		if loaded.Authorities, err = ca.Authorities(); err != nil {
			return nil, fmt.Errorf("tls.ca_file %s: %w", t.CAFile, err)
		}
	}
	if t.CertFile != "" {
		if loaded.Identity, err = auth.Identity(certificate, key); err != nil {
			return nil, fmt.Errorf("tls.cert_file %s and its key: %w", t.CertFile, err)
		}
	}
	return loaded, nil
}
