// Package auth turns a cluster's credentials into options for franz-go: TLS, and SASL PLAIN and SCRAM.
// No error of this package repeats a secret.
package auth

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Anonymous is who Kafka takes a client for that has neither SASL nor a certificate.
const Anonymous = "User:ANONYMOUS"

// Credentials are how a client meets one cluster. The zero value is plain text, with no login.
type Credentials struct {
	TLS   *TLS
	Login *Login
}

// Mechanism is a SASL mechanism, as Kafka spells it.
type Mechanism string

// The mechanisms that are supported.
const (
	Plain    Mechanism = "PLAIN"
	Scram256 Mechanism = "SCRAM-SHA-256"
	Scram512 Mechanism = "SCRAM-SHA-512"
)

// ParseMechanism ignores letter case.
func ParseMechanism(name string) (Mechanism, error) {
	const remedy = "use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or a client certificate"
	switch m := Mechanism(strings.ToUpper(strings.ReplaceAll(name, "_", "-"))); m {
	case Plain, Scram256, Scram512:
		return m, nil
	case "GSSAPI", "OAUTHBEARER", "AWS-MSK-IAM":
		return "", fmt.Errorf("the SASL mechanism %s is not supported; %s", name, remedy)
	}
	return "", fmt.Errorf("the SASL mechanism is unknown; %s", remedy)
}

// Login is for SASL.
type Login struct {
	Mechanism Mechanism
	User      string
	Password  Secret
	// Token means that User and Password are a delegation token's id and HMAC.
	Token bool
}

func (l *Login) mechanism() sasl.Mechanism {
	salted := scram.Auth{User: l.User, Pass: string(l.Password), IsToken: l.Token}
	switch l.Mechanism {
	case Scram256:
		return salted.AsSha256Mechanism()
	case Scram512:
		return salted.AsSha512Mechanism()
	}
	return plain.Auth{User: l.User, Pass: string(l.Password)}.AsMechanism()
}

// Options configure a client.
func (c Credentials) Options() []kgo.Opt {
	var options []kgo.Opt
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(c.TLS.config()))
	}
	if c.Login != nil {
		options = append(options, kgo.SASL(c.Login.mechanism()))
	}
	return options
}

// Principal is who a cluster with Kafka's default rules takes the client for, as ACLs spell it. It is
// empty for a token, whose owner only the cluster knows.
func (c Credentials) Principal() string {
	switch {
	case c.Login != nil && c.Login.Token:
		return ""
	case c.Login != nil:
		return "User:" + c.Login.User
	case c.TLS != nil && c.TLS.Identity != nil:
		return "User:" + Subject(c.TLS.Identity.Leaf)
	}
	return Anonymous
}
