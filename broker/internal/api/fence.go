package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/settings"
	"github.com/holdfast/holdfast/internal/trust"
)

const fencedConfig = settings.Fenced

// fenced refuses a producer of a fenced topic as an ACL of Apache Kafka would. Only a member or an
// operator passes, and only under the mirror's client id, so that an operator's own producer is refused.
// Markers do not come this way, so open transactions can end.
func (c *call) fenced(topic *decide.Topic) error {
	if topic == nil || topic.Configs[fencedConfig] != "true" || (c.role >= trust.Operator && c.clientID == kafka.ClientID) {
		return nil
	}
	return refuse(kerr.TopicAuthorizationFailed, "%s has %s=true, as when it has moved to another cluster; produce there", topic.Name, fencedConfig)
}
