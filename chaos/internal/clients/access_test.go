package clients

import (
	"crypto/tls"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	kafkascram "github.com/segmentio/kafka-go/sasl/scram"
	"github.com/xdg-go/scram"

	"github.com/holdfast/holdfast/internal/auth"
)

// access is how a client proves who it is. The zero value is plain text.
type access struct {
	auth.Credentials
	// java and librdkafka are files of settings that say the same.
	java, librdkafka string
}

func (a access) tls() *tls.Config {
	if a.TLS == nil {
		return nil
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: a.TLS.Authorities}
	if a.TLS.Identity != nil {
		c.Certificates = []tls.Certificate{*a.TLS.Identity}
	}
	return c
}

func (a access) forKafkaGo() (sasl.Mechanism, error) {
	switch l := a.Login; {
	case l == nil:
		return nil, nil
	case l.Mechanism == auth.Scram256:
		return kafkascram.Mechanism(kafkascram.SHA256, l.User, string(l.Password))
	case l.Mechanism == auth.Scram512:
		return kafkascram.Mechanism(kafkascram.SHA512, l.User, string(l.Password))
	default:
		return plain.Mechanism{Username: l.User, Password: string(l.Password)}, nil
	}
}

func (a access) forSarama(c *sarama.Config) *sarama.Config {
	c.Net.TLS.Enable, c.Net.TLS.Config = a.TLS != nil, a.tls()
	if l, s := a.Login, &c.Net.SASL; l != nil {
		s.Enable, s.Mechanism, s.User, s.Password = true, sarama.SASLMechanism(l.Mechanism), l.User, string(l.Password)
		hash := map[auth.Mechanism]scram.HashGeneratorFcn{auth.Scram256: scram.SHA256, auth.Scram512: scram.SHA512}[l.Mechanism]
		s.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaScram{hash: hash} }
	}
	return c
}

// saramaScram is the half of SCRAM that sarama leaves to the application.
type saramaScram struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (s *saramaScram) Begin(user, password, authorization string) error {
	client, err := s.hash.NewClient(user, password, authorization)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}
