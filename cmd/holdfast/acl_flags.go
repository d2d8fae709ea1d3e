package main

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

// aclFlags describe ACLs: one for each principal, host, resource and operation.
type aclFlags struct {
	principals, topics, groups, transactionalIDs []string
	cluster                                      bool

	hosts, operations                  []string
	prefixed, producer, consumer, deny bool
}

// addACLSubjectFlags adds those that say whom and what. A certificate's subject has commas, so none splits at them.
func addACLSubjectFlags(cmd *cobra.Command) *aclFlags {
	f, flags := new(aclFlags), cmd.Flags()
	flags.StringArrayVar(&f.principals, "principal", nil, "`who`: User:alice for SASL, User:CN=alice for a certificate, or User:* for everyone; may be repeated")
	flags.StringArrayVar(&f.topics, "topic", nil, "a topic's `name`, or * for all; may be repeated")
	flags.StringArrayVar(&f.groups, "group", nil, "a consumer group's `id`, or * for all; may be repeated")
	flags.StringArrayVar(&f.transactionalIDs, "transactional-id", nil, "a transactional `id`, or * for all; may be repeated")
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster itself")
	return f
}

func addACLFlags(cmd *cobra.Command) *aclFlags {
	f, flags := addACLSubjectFlags(cmd), cmd.Flags()
	flags.BoolVar(&f.prefixed, "prefixed", false, "take the names and ids for prefixes")
	flags.StringSliceVar(&f.operations, "operation", nil, "`operations`, such as read,describe-configs or all")
	flags.BoolVar(&f.producer, "producer", false, "write, describe and create on the topics; write and describe on the transactional ids")
	flags.BoolVar(&f.consumer, "consumer", false, "read and describe on the topics; read on the groups")
	flags.StringSliceVar(&f.hosts, "host", nil, "the clients' IP `addresses` (default any)")
	flags.BoolVar(&f.deny, "deny", false, "deny, whatever other ACLs allow")
	return f
}

func (f *aclFlags) onlyPrincipals() bool {
	return len(f.principals) > 0 && len(f.patterns())+len(f.hosts)+len(f.operations) == 0 && !f.prefixed && !f.producer && !f.consumer && !f.deny
}

func (f *aclFlags) patterns() (all []acl.Pattern) {
	add := func(names []string, of func(string) acl.Pattern) {
		for _, name := range names {
			all = append(all, acl.Pattern{Kind: of(name).Kind, Name: name, Prefixed: f.prefixed})
		}
	}
	add(f.topics, acl.Topic)
	add(f.groups, acl.Group)
	add(f.transactionalIDs, acl.TransactionalID)
	if f.cluster {
		all = append(all, acl.Cluster)
	}
	return all
}

// principalOf mends what would match nobody: a bare name, and "user:" for "User:".
func principalOf(text string) string {
	kind, name, typed := strings.Cut(text, ":")
	switch {
	case !typed, strings.Contains(kind, "="): // A certificate's subject may have a colon.
		return "User:" + text
	case strings.EqualFold(kind, "User"):
		return "User:" + name
	}
	return text
}

// chosen are the ACLs that name one of the principals, and apply to one of the resources. Either may be left open.
func (f *aclFlags) chosen(all acl.Set) (found []acl.Binding) {
	patterns := f.patterns()
	for b := range all.All {
		named := func(text string) bool { return principalOf(text) == b.Principal }
		if (len(f.principals) == 0 || slices.ContainsFunc(f.principals, named)) && (len(patterns) == 0 || slices.ContainsFunc(patterns, b.Covers)) {
			found = append(found, b)
		}
	}
	return found
}

func (f *aclFlags) check() error {
	shorthand := f.producer || f.consumer
	switch {
	case len(f.principals) == 0:
		return usagef("say whom the ACL is for, as in --principal User:alice")
	case slices.ContainsFunc(f.principals, func(text string) bool { return principalOf(text) == "User:" }):
		return usagef("--principal has no name")
	case len(f.patterns()) == 0:
		return usagef("say what the ACL is about, with --topic, --group, --transactional-id or --cluster")
	case shorthand == (len(f.operations) > 0):
		return usagef("give either --operation, or --producer or --consumer")
	case shorthand && len(f.topics) == 0:
		return usagef("--producer and --consumer need --topic")
	case shorthand && f.deny:
		return usagef("--deny needs --operation: denying all that a producer or a consumer needs would also hide the topic")
	case f.consumer && len(f.groups) == 0:
		return usagef("--consumer needs --group; for a consumer without one, give --operation read")
	}
	for _, host := range f.hosts {
		if _, err := netip.ParseAddr(host); err != nil && host != acl.Wildcard {
			return usagef("--host %q would match no client; give an IP address, and not a name or a range", host)
		}
	}
	return nil
}

func (f *aclFlags) bindings() ([]acl.Binding, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	hosts, all := f.hosts, acl.Set{}
	if len(hosts) == 0 {
		hosts = []string{acl.Wildcard}
	}
	for _, p := range f.patterns() {
		if strings.Contains(p.Name, acl.Wildcard) && p != (acl.Pattern{Kind: p.Kind, Name: acl.Wildcard}) && (p.Prefixed || p.Kind == kmsg.ACLResourceTypeTopic) {
			return nil, usagef("the * in %s is no wildcard; give a prefix without it and --prefixed, or * alone", p)
		}
		operations, err := f.operationsOn(p)
		if err != nil {
			return nil, err
		}
		for _, principal := range f.principals {
			for _, host := range hosts {
				for _, op := range operations {
					b := acl.Binding{Pattern: p, Principal: principalOf(principal), Host: host, Operation: op, Deny: f.deny}
					if err := b.Check(); err != nil {
						return nil, usageError{err}
					}
					all.Add(b)
				}
			}
		}
	}
	return slices.Collect(all.All), nil
}

// The shorthands are those of kafka-acls.sh.
var (
	producerOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	}
	consumerOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
	}
)

func (f *aclFlags) operationsOn(p acl.Pattern) (ops []kmsg.ACLOperation, _ error) {
	if f.producer {
		ops = append(ops, producerOperations[p.Kind]...)
	}
	if f.consumer {
		ops = append(ops, consumerOperations[p.Kind]...)
	}
	for _, word := range f.operations {
		op, err := kmsg.ParseACLOperation(strings.TrimSpace(word))
		if err != nil || op != kmsg.ACLOperationAll && !p.Operations().Has(op) {
			return nil, usagef("%q is no operation on %s; choose from %s", word, p, operationWords(p))
		}
		ops = append(ops, op)
	}
	if len(ops) == 0 {
		return nil, usagef("--%s gives no right on %s; add that with --operation, in a command of its own", either(f.producer, "producer", "consumer"), p)
	}
	return ops, nil
}

func operationWords(p acl.Pattern) string {
	words := "all"
	for op := range kmsg.ACLOperationDescribeTokens {
		if p.Operations().Has(op) {
			words += ", " + strings.ReplaceAll(strings.ToLower(op.String()), "_", "-")
		}
	}
	return words
}
