package doctor

import (
	"context"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/regions"
)

// kafkaCluster is what a pair's Apache Kafka answered.
type kafkaCluster struct {
	regions.Region
	credentials auth.Credentials
	// unread is why there are no credentials, and nothing was asked.
	unread, refusal error
	knocks          []knock
}

func (e *exam) askKafkas(ctx context.Context) (clusters []kafkaCluster) {
	for _, r := range e.topology.Regions {
		if r.Kind == regions.Kafka {
			clusters = append(clusters, kafkaCluster{Region: r})
		}
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	for i := range clusters {
		c := &clusters[i]
		if c.credentials, c.unread = c.Credentials(); c.unread == nil {
			asking.Go(func() { c.knocks = knockAll(ctx, c.Bootstrap, c.credentials.TLS != nil) })
			asking.Go(func() {
				c.refusal = e.Probe(ctx, kafka.Endpoint{Name: c.Name, Bootstrap: c.Bootstrap, Options: c.credentials.Options()})
			})
		}
	}
	return clusters
}

func (e *exam) judgeKafkas() {
	for _, c := range e.kafkas {
		switch {
		case c.unread != nil:
			e.add(Failure, Reach, c.Name, "run this where the credentials are, or correct them", "its credentials cannot be read: %v", c.unread)
			continue
		case c.refusal != nil:
			cause, remedy := c.refusal.Error(), "check its bootstrap addresses and credentials"
			if i := strings.LastIndex(cause, "; "); i >= 0 {
				cause, remedy = cause[:i], cause[i+2:]
			}
			e.add(Failure, Reach, c.Name, remedy, "this Kafka cluster cannot be used: %s", cause)
		default:
			e.ok(Reach, c.Name, "this Kafka cluster answers, and takes the credentials")
		}
		for _, k := range c.knocks {
			if k.fault != "" && c.refusal == nil {
				e.add(Warning, Reach, c.Name, "start that broker, or take it out of bootstrap", "%s %s", k.address, k.fault)
			} else if len(k.chain) > 0 && expiresSoon(k.chain[0]) {
				e.add(Warning, Certificates, c.Name, foreignRemedy, "the certificate that %s presents ends on %s", k.address, moment(k.chain[0].NotAfter))
			}
		}
		if t := c.credentials.TLS; t != nil && t.Identity != nil && expiresSoon(t.Identity.Leaf) {
			e.add(Warning, Certificates, c.Name, foreignRemedy, "the client certificate for it ends on %s", moment(t.Identity.Leaf.NotAfter))
		}
	}
}
