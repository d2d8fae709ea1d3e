package acl

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The limits on the texts of one ACL, in bytes.
const maxName, maxPrincipal, maxHost = 1024, 512, 255

// known reports whether kmsg has a name for one of its numbers. ACLs are stored by those names.
func known(number fmt.Stringer) bool { return number.String() != "UNKNOWN" }

// Check refuses an ACL that Kafka would, or that is too large to store.
func (b Binding) Check() error {
	for _, text := range []struct {
		what, value string
		limit       int
	}{{"resource name", b.Name, maxName}, {"principal", b.Principal, maxPrincipal}, {"host", b.Host, maxHost}} {
		if text.value == "" || len(text.value) > text.limit || !utf8.ValidString(text.value) {
			return fmt.Errorf("the %s must be 1 to %d bytes of UTF-8", text.what, text.limit)
		}
	}
	switch {
	case !known(b.Kind) || b.Kind == kmsg.ACLResourceTypeAny:
		return fmt.Errorf("the resource type is %s; give one, such as TOPIC", b.Kind)
	case !known(b.Operation) || b.Operation == kmsg.ACLOperationAny:
		return fmt.Errorf("the operation is %s; give one, or ALL", b.Operation)
	case b.Kind == Cluster.Kind && b.Name != Cluster.Name:
		return fmt.Errorf("the cluster's name in an ACL is always %s", Cluster.Name)
	case !strings.Contains(b.Principal, ":"):
		return fmt.Errorf("the principal %.100q has no type; write it as User:alice", b.Principal)
	}
	return nil
}
