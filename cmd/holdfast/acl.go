package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
)

func aclCommand() *cobra.Command {
	return family("acl", "Say who may use which topics, groups and transactional ids",
		aclAddCommand(), aclRemoveCommand(), aclListCommand())
}

func aclAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Add ACLs, and wait until every broker enforces them",
		Example: "  holdfast acl add --principal User:till --producer --topic orders\n" +
			"  holdfast acl add --principal User:billing --consumer --topic orders --group billing\n" +
			"  holdfast acl add --principal 'User:*' --deny --operation delete --topic audit. --prefixed",
		Args: noArguments,
	}
	output, flags := addOutputFlag(cmd), addACLFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		wanted, err := flags.bindings()
		if err != nil {
			return err
		}
		return withACLs(cmd, func(ctx context.Context, c *kafka.Cluster, all acl.Set) error {
			// All are sent, since the broker that listed them may be behind.
			if err := acl.Create(ctx, c, slices.SortedFunc(slices.Values(wanted), acl.DenialsFirst)...).Err(); err != nil {
				return err
			}
			if err := acl.Await(ctx, c, wanted, nil); err != nil {
				return fmt.Errorf("the ACLs are stored, but a broker may not enforce them yet; see `holdfast status`: %w", err)
			}
			return printACLs(output, slices.DeleteFunc(wanted, all.Has), "Added:", "Nothing changed: those ACLs were there already.")
		})
	}
	return cmd
}

func aclRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Remove the ACLs that add makes of the same flags, or all of a principal's",
		Example: "  holdfast acl remove --principal User:till --producer --topic orders\n" +
			"  holdfast acl remove --principal User:till --all --dry-run",
		Args: noArguments,
	}
	output, flags := addOutputFlag(cmd), addACLFlags(cmd)
	every := cmd.Flags().Bool("all", false, "every ACL that names the principal, denials too")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would be removed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var doomed []acl.Binding
		if !*every {
			doomed, err = flags.bindings()
		} else if !flags.onlyPrincipals() {
			err = usagef("--all takes --principal, and nothing else that describes an ACL")
		}
		if err != nil {
			return err
		}
		return withACLs(cmd, func(ctx context.Context, c *kafka.Cluster, all acl.Set) error {
			if *every {
				doomed = flags.chosen(all)
			}
			const none = "Nothing changed: there is no such ACL. See `holdfast acl list`."
			found := slices.DeleteFunc(slices.Clone(doomed), func(b acl.Binding) bool { return !all.Has(b) })
			if *dryRun {
				return printACLs(output, found, "Would remove:", none)
			}
			slices.SortFunc(doomed, func(a, b acl.Binding) int { return acl.DenialsFirst(b, a) })
			if err := acl.Delete(ctx, c, doomed...).Err(); err != nil {
				return err
			}
			if err := acl.Await(ctx, c, nil, doomed); err != nil {
				return fmt.Errorf("the ACLs are removed, but a broker may still go by them; see `holdfast status`: %w", err)
			}
			return printACLs(output, found, "Removed:", none)
		})
	}
	return cmd
}

func aclListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the ACLs, or those that apply to a principal or a resource",
		Args:  noArguments,
	}
	output, flags := addOutputFlag(cmd), addACLSubjectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(flags.principals) > 0 {
			flags.principals = append(flags.principals, acl.Everyone)
		}
		return withACLs(cmd, func(_ context.Context, _ *kafka.Cluster, all acl.Set) error {
			return printACLs(output, flags.chosen(all), "", "There is no such ACL.")
		})
	}
	return cmd
}

// withACLs gives work the deployment's brokers, and the ACLs as one of them has them.
func withACLs(cmd *cobra.Command, work func(context.Context, *kafka.Cluster, acl.Set) error) error {
	client, err := connect(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), requestLimit)
	defer cancel()
	c := &kafka.Cluster{Endpoint: kafka.Endpoint{Name: "the cluster"}, Client: client, Admin: kadm.NewClient(client)}
	all, err := acl.List(ctx, c, kmsg.ACLResourceTypeAny)
	if errors.Is(err, acl.ErrNoAuthorizer) {
		return errors.New("the cluster has no ACLs, and lets anyone do anything; to turn them on, add `security:` to the configuration, or try `holdfast up --secure` in a new folder")
	} else if err != nil {
		return err
	}
	return work(ctx, c, all)
}

// listedACL has Kafka's names for the fields and their values.
type listedACL struct {
	Principal    string                      `json:"principal"`
	Host         string                      `json:"host"`
	Permission   kmsg.ACLPermissionType      `json:"permission"`
	Operation    kmsg.ACLOperation           `json:"operation"`
	ResourceType kmsg.ACLResourceType        `json:"resource_type"`
	PatternType  kmsg.ACLResourcePatternType `json:"pattern_type"`
	Name         string                      `json:"name"`
}

func printACLs(output *format, bindings []acl.Binding, title, none string) error {
	listed := []listedACL{}
	for _, b := range slices.SortedFunc(slices.Values(bindings), acl.Compare) {
		listed = append(listed, listedACL{b.Principal, b.Host, b.Permission(), b.Operation, b.Kind, b.PatternType(), b.Name})
	}
	return output.print(listed, func(p *page) {
		if len(listed) == 0 {
			p.line("%s", none)
			return
		}
		if title != "" {
			p.line("%s", title)
		}
		p.line("PRINCIPAL\tHOST\tPERMISSION\tOPERATION\tRESOURCE\tPATTERN\tNAME")
		for _, l := range listed {
			p.line("%s\t%s\t%s\t%s", aclText(l.Principal), aclText(l.Host),
				strings.ToLower(fmt.Sprintf("%s\t%s\t%s\t%s", l.Permission, l.Operation, l.ResourceType, l.PatternType)), aclText(l.Name))
		}
	})
}

// aclText quotes a text that could hide in a table, or steer a terminal.
func aclText(s string) string {
	if quoted := strconv.Quote(s); quoted != `"`+s+`"` || s != strings.TrimSpace(s) {
		return quoted
	}
	return s
}
