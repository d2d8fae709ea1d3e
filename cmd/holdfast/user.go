package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/valid"
)

// userIterations is how many times a password is hashed.
const userIterations = 8192

func userCommand() *cobra.Command {
	return family("user", "Set, delete and list the users that have passwords",
		userSetCommand(), userDeleteCommand(), userListCommand())
}

func userSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create a user or change its password, in every region",
		Long: `Create a user or change its password, in every region. The password serves for PLAIN, SCRAM-SHA-256 and
SCRAM-SHA-512. With neither flag, it is asked for. Connections made with an earlier password are closed.`,
		Args: oneArgument("user name"),
	}
	source := addPasswordFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if err := valid.UserName(name); err != nil {
			return usageError{err}
		}
		password, err := source.read(cmd)
		if err != nil {
			return err
		}
		return administerUsers(cmd, func(ctx context.Context, admin *kadm.Client) error {
			err := alterUser(ctx, admin, name, nil,
				kadm.UpsertSCRAM{User: name, Mechanism: kadm.ScramSha256, Iterations: userIterations, Password: string(password)},
				kadm.UpsertSCRAM{User: name, Mechanism: kadm.ScramSha512, Iterations: userIterations, Password: string(password)})
			if err != nil {
				return fmt.Errorf("set user %q: %w", name, err)
			}
			fmt.Printf("Set the password of %s. ACLs know it as User:%[1]s; see `holdfast acl`.\n", name)
			return nil
		})
	}
	return cmd
}

func userDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete a user and close its connections, in every region", Args: oneArgument("user name")}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		return administerUsers(cmd, func(ctx context.Context, admin *kadm.Client) error {
			// Another tool may have given the user only one of the two.
			both := []kadm.DeleteSCRAM{{User: name, Mechanism: kadm.ScramSha256}, {User: name, Mechanism: kadm.ScramSha512}}
			for _, credentials := range [][]kadm.DeleteSCRAM{both, both[:1], both[1:]} {
				if err := alterUser(ctx, admin, name, credentials); err == nil {
					fmt.Printf("Deleted user %s. Its ACLs and quotas stay.\n", name)
					return nil
				} else if !errors.Is(err, kerr.ResourceNotFound) {
					return fmt.Errorf("delete user %q: %w", name, err)
				}
			}
			return fmt.Errorf("there is no user %q; see `holdfast user list`", name)
		})
	}
	return cmd
}

type userSummary struct {
	Name       string   `json:"name"`
	Mechanisms []string `json:"mechanisms"`
}

func userListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the users", Args: noArguments}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return administerUsers(cmd, func(ctx context.Context, admin *kadm.Client) error {
			described, err := admin.DescribeUserSCRAMs(ctx)
			if err != nil {
				return fmt.Errorf("list the users: %w", err)
			}
			users := []userSummary{}
			for _, d := range described.Sorted() {
				u := userSummary{Name: d.User, Mechanisms: []string{"PLAIN"}}
				for _, c := range d.CredInfos {
					u.Mechanisms = append(u.Mechanisms, c.Mechanism.String())
				}
				users = append(users, u)
			}
			return output.print(users, func(p *page) {
				p.line("USER\tMECHANISMS")
				for _, u := range users {
					p.line("%s\t%s", u.Name, strings.Join(u.Mechanisms, ", "))
				}
			})
		})
	}
	return cmd
}

// administerUsers leaves Apache Kafka's users to its own tools.
func administerUsers(cmd *cobra.Command, exchange func(context.Context, *kadm.Client) error) error {
	if _, err := loadOwnTopology(cmd); err != nil {
		return err
	}
	return administer(cmd, exchange)
}

func alterUser(ctx context.Context, admin *kadm.Client, name string, remove []kadm.DeleteSCRAM, set ...kadm.UpsertSCRAM) error {
	results, err := admin.AlterUserSCRAMs(ctx, remove, set)
	if err != nil {
		return err
	}
	if r := results[name]; r.Err != nil && r.ErrMessage != "" {
		return explained{r.Err, r.ErrMessage}
	}
	return results[name].Err
}

// explained prefers the broker's message to the protocol's general one.
type explained struct {
	code    error
	message string
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.code }
