package auth

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/holdfast/holdfast/internal/testkafka"
)

const scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule required "

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// issue makes an authority if there is no issuer.
func issue(issuer *tls.Certificate, template x509.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	if issuer == nil {
		template.IsCA, template.BasicConstraintsValid = true, true
		issuer = &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, &template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: must(x509.ParseCertificate(der)), PrivateKey: key}
}

func named(name string) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{CommonName: name}}
}

func armored(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// site has an authority's and a client's stores, in every format.
type site struct {
	t      *testing.T
	folder string
	ca     *tls.Certificate
	files  map[string][]byte
}

func newSite(t *testing.T) site {
	ca := issue(nil, named("authority"))
	client := issue(ca, named("mirror"))
	key := must(x509.MarshalPKCS8PrivateKey(client.PrivateKey))
	var jks bytes.Buffer
	store := keystore.New()
	must(0, store.SetTrustedCertificateEntry("caroot", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: ca.Leaf.Raw}}))
	must(0, store.SetPrivateKeyEntry("client", keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: []keystore.Certificate{{Type: "X.509", Content: client.Leaf.Raw}}}, []byte("key-hunter2")))
	must(0, store.Store(&jks, []byte("hunter2")))
	s := site{t, t.TempDir(), ca, map[string][]byte{
		"ca.pem": armored("CERTIFICATE", ca.Leaf.Raw), "ca.der": ca.Leaf.Raw, "other.pem": armored("CERTIFICATE", issue(nil, named("other")).Leaf.Raw),
		"client.pem": armored("CERTIFICATE", client.Leaf.Raw), "client.key": armored("PRIVATE KEY", key),
		"locked.key": armored("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(client.PrivateKey, []byte("hunter2"), nil))),
		"both.jks":   jks.Bytes(), "cut.jks": jks.Bytes()[:100], "text": []byte("hello"),
		"ca.p12":     must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Leaf}, "hunter2")),
		"client.p12": must(pkcs12.Modern.Encode(client.PrivateKey, client.Leaf, []*x509.Certificate{ca.Leaf}, "hunter2")),
	}}
	s.files["bundle.pem"] = bytes.Join([][]byte{s.files["ca.pem"], s.files["client.key"], s.files["client.pem"]}, []byte("Bag Attributes\r\n"))
	for name, data := range s.files {
		must(0, os.WriteFile(filepath.Join(s.folder, name), data, 0o600))
	}
	return s
}

func (s site) listener(auth tls.ClientAuthType, server x509.Certificate) kfake.Opt {
	pool := x509.NewCertPool()
	pool.AddCert(s.ca.Leaf)
	return kfake.TLS(&tls.Config{Certificates: []tls.Certificate{*issue(s.ca, server)}, ClientAuth: auth, ClientCAs: pool})
}

func (s site) inline(name string) string {
	return strings.ReplaceAll(strings.TrimSpace(string(s.files[name])), "\n", " \\\n  ")
}

// expect connects with each file, and wants the principal, or else an error with the text.
func (s site) expect(c *testkafka.Cluster, files map[string]string) {
	s.t.Helper()
	for text, want := range files {
		path := filepath.Join(s.folder, "client.properties")
		must(0, os.WriteFile(path, []byte(text), 0o600))
		credentials, err := Load(path)
		if err == nil {
			err = ping(c, credentials)
		}
		if got := credentials.Principal(); err == nil && got != want {
			s.t.Errorf("%s\nconnects as %s; want %q", text, got, want)
		} else if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter")) {
			s.t.Errorf("%s\nfails with: %v; want %q", text, err, want)
		}
	}
}

func ping(c *testkafka.Cluster, credentials Credentials) error {
	client := must(kgo.NewClient(append(credentials.Options(), kgo.SeedBrokers(c.Bootstrap[0]))...))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), testkafka.Patience)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("%w; %s", err, Remedy(err))
	}
	return nil
}

var loopback = x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}

func TestSASLOverTLS(t *testing.T) {
	s := newSite(t)
	t.Setenv("KAFKA_PASSWORD", "hunter2")
	c := testkafka.Start(t, "east", s.listener(tls.NoClientCert, loopback), kfake.EnableSASL(), kfake.Superuser("PLAIN", "plain", `hunter\2`),
		kfake.Superuser("SCRAM-SHA-256", "short", `hun"ter; //2`), kfake.Superuser("SCRAM-SHA-512", "long", "hunter2"))
	const secure = "security.protocol=SASL_SSL\nssl.truststore.location=ca.pem\n"
	const long = secure + "sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=" + scramModule
	s.expect(c, map[string]string{
		long + `username="long" password="hunter2";`:                                                                                    "User:long",
		long + "\\\r\n  username='long' \\\r\n  password=hunter2 /* rotated */;\r\n":                                                    "User:long",
		long + `username="long" password="${env:KAFKA_PASSWORD}";`:                                                                      "User:long",
		secure + "sasl.mechanism:scram-sha-256\nsasl.jaas.config " + scramModule + `username="short" password="hun\\"ter; //2";`:        "User:short",
		"\ufeffsecurity.protocol=sasl_ssl\nssl.ca.location=ca.pem\nsasl.mechanisms=PLAIN\nsasl.username=plain\nsasl.password=hunter\\2": "User:plain",

		long + `username="long" password="hunter3";`:                                  "password",
		secure + "sasl.mechanism=PLAIN\nsasl.username=plain\nsasl.password=hunter3":   "password",
		long + "\n  username=\"long\"\n  password=\"hunter2\";":                       "backslash",
		long + `username=“long” password=“hunter2”;`:                                  "straight quotes",
		long + `username="long" password="hunter2;`:                                   "line 4: sasl.jaas.config is not like",
		long + `username="long" password="${env:NO_KAFKA_PASSWORD}";`:                 "not set",
		secure + "sasl.mechanism=OAUTHBEARER":                                         "OAUTHBEARER is not supported",
		secure + "sasl.mechanism=AWS_MSK_IAM":                                         "AWS_MSK_IAM is not supported",
		secure + "sasl.mechanism=PLAIN\nsasl.jaas.config=x.Krb5LoginModule required;": "login module",
		secure + "sasl.mechanism=PLAIN":                                               "no user",
		secure:                                                                        "sasl.mechanism is not set",
		"security.protocol=SASL_SSL \\\nsasl.password=hunter2":                        "line 1: security.protocol must be",
		"consumer.security.protocol=SASL_SSL":                                         "security.protocol is not set",
		"KafkaClient {\n" + scramModule + "\n};":                                      "security.protocol is not set",
		"acks=all":                                                                    "TLS",
	})
}

func TestStoresOfEveryFormat(t *testing.T) {
	s := newSite(t)
	c := testkafka.Start(t, "east", s.listener(tls.RequireAndVerifyClientCert, loopback))
	const mirror, ssl = "User:CN=mirror", "security.protocol=SSL\n"
	const trust, identity = ssl + "ssl.ca.location=ca.pem\n", ssl + "ssl.keystore.location=bundle.pem\n"
	s.expect(c, map[string]string{
		identity + "ssl.truststore.location=both.jks\nssl.truststore.password=hunter2":                                      mirror,
		identity + "ssl.truststore.location=both.jks":                                                                       mirror,
		identity + "ssl.truststore.location=ca.p12\nssl.truststore.password=hunter2":                                        mirror,
		identity + "ssl.truststore.location=ca.der":                                                                         mirror,
		identity + "ssl.truststore.certificates=" + s.inline("ca.pem"):                                                      mirror,
		identity + "ssl.ca.pem=" + strings.Trim(strconv.Quote(string(s.files["ca.pem"])), `"`):                              mirror,
		identity + "ssl.ca.location=" + s.folder:                                                                            mirror,
		identity + "enable.ssl.certificate.verification=false":                                                              mirror,
		trust + "ssl.keystore.location=both.jks\nssl.keystore.password=hunter2\nssl.key.password=key-hunter2":               mirror,
		trust + "ssl.keystore.location=client.p12\nssl.keystore.password=hunter2\nssl.keystore.type=JKS":                    mirror,
		trust + "ssl.certificate.location=client.pem\nssl.key.location=locked.key\nssl.key.password=hunter2":                mirror,
		trust + "ssl.keystore.key=" + s.inline("client.key") + "\nssl.keystore.certificate.chain=" + s.inline("client.pem"): mirror,

		trust: "client certificate",
		identity + "ssl.truststore.location=other.pem":                                 "the cluster's authority",
		identity + "ssl.truststore.location=absent":                                    "line 3: ssl.truststore.location names a file that cannot be read",
		identity + "ssl.truststore.location=text":                                      "not PEM, JKS or PKCS12",
		identity + "ssl.truststore.location=cut.jks":                                   "damaged",
		identity + "ssl.truststore.location=client.key":                                "no certificate",
		identity + "ssl.truststore.location=both.jks\nssl.truststore.password=hunter3": "password is wrong",
		identity + "ssl.truststore.location=ca.p12\nssl.truststore.password=hunter3":   "password is wrong",
		trust + "ssl.keystore.location=both.jks\nssl.keystore.password=hunter2":        "key's password is wrong",
		trust + "ssl.certificate.location=client.pem\nssl.key.location=locked.key":     "key's password is wrong",
		trust + "ssl.certificate.location=other.pem\nssl.key.location=client.key":      "not that of the certificate",
		trust + "ssl.certificate.location=client.pem":                                  "one is missing",
	})
}

func TestAnyNameStillChecksTheAuthority(t *testing.T) {
	s := newSite(t)
	c := testkafka.Start(t, "east", s.listener(tls.NoClientCert, x509.Certificate{DNSNames: []string{"kafka.test"}}))
	const ssl = "security.protocol=SSL\nssl.truststore.location="
	s.expect(c, map[string]string{
		ssl + "ca.pem": "tls.server_name",
		ssl + "ca.pem\nssl.endpoint.identification.algorithm=":     Anonymous,
		ssl + "ca.pem\nssl.endpoint.identification.algorithm=none": Anonymous,
		ssl + "other.pem\nssl.endpoint.identification.algorithm=":  "the cluster's authority",
	})
	if err := ping(c, Credentials{TLS: &TLS{Authorities: must(Store{Data: s.files["ca.pem"]}.Authorities()), ServerName: "kafka.test"}}); err != nil {
		t.Error(err)
	}
}

func TestASubjectIsSpelledAsJavaDoes(t *testing.T) {
	c := issue(nil, x509.Certificate{Subject: pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
		{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "mirror"},
		{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "Acme, Inc."},
		{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: "com"},
		{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}},
	}}})
	if got, want := Subject(c.Leaf), `1.2.840.113549.1.9.1=#1603614062,DC=com,O=Acme\, Inc.,CN=mirror`; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

func TestASecretDoesNotPrint(t *testing.T) {
	l := Login{Password: "hunter2"}
	if text := fmt.Sprintf("%v %+v %#v %s %q %s", l, l, l, l.Password, l.Password, must(json.Marshal(l))); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

// FuzzJAAS holds that no text panics, and that a quoted password is read back as it was.
func FuzzJAAS(f *testing.F) {
	f.Add(`a"b\c; /* d */ // e='f'`)
	f.Add(scramModule + `username=a password='\101\n';`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = parseJAAS(text)
		text = strings.ToValidUTF8(text, "")
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if _, options, err := parseJAAS(scramModule + `password="` + quoted + `" username="u";`); err != nil || options["password"] != text || options["username"] != "u" {
			t.Fatalf("%q became %q, %v", text, options, err)
		}
	})
}
