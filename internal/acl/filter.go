package acl

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Filter chooses ACLs, as DescribeAcls and DeleteAcls do. A nil text matches any.
type Filter kmsg.DeleteACLsRequestFilter

// Check refuses a filter with a number that means nothing.
func (f Filter) Check() error {
	for _, part := range []fmt.Stringer{f.ResourceType, f.ResourcePatternType, f.Operation, f.PermissionType} {
		if !known(part) {
			return fmt.Errorf("the filter's resource type, pattern type, operation and permission are %s, %s, %s and %s, and all must be known",
				f.ResourceType, f.ResourcePatternType, f.Operation, f.PermissionType)
		}
	}
	return nil
}

// Matches compares texts exactly, so that "*" finds only the ACLs that say "*". The exception is the
// pattern type MATCH, which finds all that apply to the resource of a name.
func (f Filter) Matches(b Binding) bool {
	is := func(want *string, got string) bool { return want == nil || *want == got }
	switch {
	case f.ResourceType != kmsg.ACLResourceTypeAny && f.ResourceType != b.Kind,
		f.Operation != kmsg.ACLOperationAny && f.Operation != b.Operation,
		f.PermissionType != kmsg.ACLPermissionTypeAny && f.PermissionType != b.Permission(),
		!is(f.Principal, b.Principal), !is(f.Host, b.Host):
		return false
	case f.ResourcePatternType != kmsg.ACLResourcePatternTypeMatch:
		return is(f.ResourceName, b.Name) && (f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == b.PatternType())
	case b.Prefixed:
		return f.ResourceName == nil || strings.HasPrefix(*f.ResourceName, b.Name)
	}
	return is(f.ResourceName, b.Name) || b.Name == Wildcard
}
