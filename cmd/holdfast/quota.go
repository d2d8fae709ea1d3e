package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/regions"
)

// Kafka's names for the rates, and for the halves of an entity. The latter are flags too.
const (
	produceRateKey, consumeRateKey = "producer_byte_rate", "consumer_byte_rate"
	quotaUser, quotaClient         = "user", "client-id"
)

// rateFlags pairs each rate's flag with its key.
var rateFlags = [...]struct{ flag, key string }{{"produce", produceRateKey}, {"consume", consumeRateKey}}

func quotaCommand() *cobra.Command {
	return family("quota", "Limit the bytes a second that clients produce and consume",
		quotaSetCommand(), quotaRemoveCommand(), quotaListCommand())
}

func quotaSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set",
		Short:   "Set the rates of a user, a client id or both, at each broker",
		Example: "  holdfast quota set --user reports --consume 20MiB\n  holdfast quota set --default-user --produce 5MiB --consume 10MiB",
		Args:    noArguments,
	}
	addEntityFlags(cmd)
	for _, r := range rateFlags {
		cmd.Flags().String(r.flag, "", "the `bytes` a second that it may "+r.flag+", such as 500kB or 10MiB")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		entity, err := chosenEntity(cmd)
		if err != nil {
			return err
		}
		var ops []kadm.AlterClientQuotaOp
		for _, r := range rateFlags {
			if flag := cmd.Flag(r.flag); flag.Changed {
				rate, err := parseByteRate(flag.Value.String())
				if err != nil {
					return usagef("--%s %.40q %w", r.flag, flag.Value, err)
				}
				ops = append(ops, kadm.AlterClientQuotaOp{Key: r.key, Value: rate})
			}
		}
		if len(ops) == 0 {
			return usagef("give --produce, --consume or both")
		}
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			if err := alterQuota(ctx, admin, entity, ops); err != nil {
				return err
			}
			for _, op := range ops {
				fmt.Printf("Set %s for %s to %s at each broker.\n", op.Key, entityInWords(entity), formatByteRate(op.Value))
			}
			return nil
		})
	}
	return cmd
}

func quotaRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove", Short: "Remove a quota, or one of its rates", Args: noArguments}
	addEntityFlags(cmd)
	produce := cmd.Flags().Bool("produce", false, "remove only the rate of producing")
	consume := cmd.Flags().Bool("consume", false, "remove only the rate of consuming")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		entity, err := chosenEntity(cmd)
		if err != nil {
			return err
		}
		var filter []kadm.DescribeClientQuotaComponent
		for _, part := range entity {
			c := kadm.DescribeClientQuotaComponent{Type: part.Type, MatchName: part.Name}
			if part.Name == nil {
				c.MatchType = kmsg.QuotasMatchTypeDefault
			}
			filter = append(filter, c)
		}
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			found, err := describeQuotas(ctx, admin, filter)
			if err != nil {
				return err
			}
			// Each is removed whether it was listed or not, since the broker's view may be behind.
			var ops, listed []kadm.AlterClientQuotaOp
			for i, chosen := range [len(rateFlags)]bool{*produce, *consume} {
				op := kadm.AlterClientQuotaOp{Key: rateFlags[i].key, Remove: true}
				if !chosen && (*produce || *consume) {
					continue
				}
				if ops = append(ops, op); len(found) > 0 && slices.ContainsFunc(found[0].Values, func(v kadm.ClientQuotaValue) bool { return v.Key == op.Key }) {
					listed = append(listed, op)
				}
			}
			if err := alterQuota(ctx, admin, entity, ops); err != nil {
				return err
			}
			for _, op := range listed {
				fmt.Printf("Removed %s for %s.\n", op.Key, entityInWords(entity))
			}
			if len(listed) == 0 {
				fmt.Printf("There is no such quota for %s; see `holdfast quota list`.\n", entityInWords(entity))
			}
			return nil
		})
	}
	return cmd
}

// listedQuota leaves out what its quota lacks. Rates are in bytes a second.
type listedQuota struct {
	User          string  `json:"user,omitempty"`
	DefaultUser   bool    `json:"default_user,omitempty"`
	Client        string  `json:"client_id,omitempty"`
	DefaultClient bool    `json:"default_client_id,omitempty"`
	Produce       float64 `json:"producer_byte_rate,omitempty"`
	Consume       float64 `json:"consumer_byte_rate,omitempty"`
}

func quotaListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the quotas", Args: noArguments}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			found, err := describeQuotas(ctx, admin, nil)
			if err != nil {
				return err
			}
			quotas := make([]listedQuota, len(found))
			for i, q := range found {
				quotas[i] = listQuota(q)
			}
			return output.print(quotas, func(p *page) {
				p.line("FOR\tPRODUCE\tCONSUME")
				for i, q := range quotas {
					p.line("%s\t%s\t%s", entityInWords(found[i].Entity), formatByteRate(q.Produce), formatByteRate(q.Consume))
				}
			})
		})
	}
	return cmd
}

func listQuota(q kadm.DescribedClientQuota) (l listedQuota) {
	for _, part := range q.Entity {
		switch {
		case part.Type == quotaUser && part.Name == nil:
			l.DefaultUser = true
		case part.Type == quotaUser:
			l.User = *part.Name
		case part.Type == quotaClient && part.Name == nil:
			l.DefaultClient = true
		case part.Type == quotaClient:
			l.Client = *part.Name
		}
	}
	for _, v := range q.Values {
		switch v.Key {
		case produceRateKey:
			l.Produce = v.Value
		case consumeRateKey:
			l.Consume = v.Value
		}
	}
	return l
}

func addEntityFlags(cmd *cobra.Command) {
	cmd.Flags().String(quotaUser, "", "a user's `name`, or a certificate's subject such as CN=reports")
	cmd.Flags().Bool("default-"+quotaUser, false, "each user that has no quota of its own")
	cmd.Flags().String(quotaClient, "", "a client.`id`")
	cmd.Flags().Bool("default-"+quotaClient, false, "each client id that has no quota of its own")
}

func chosenEntity(cmd *cobra.Command) (entity kadm.ClientQuotaEntity, _ error) {
	for _, kind := range []string{quotaUser, quotaClient} {
		flag, each := cmd.Flag(kind), cmd.Flag("default-"+kind).Value.String() == "true"
		name := flag.Value.String()
		if kind == quotaUser {
			name = strings.TrimPrefix(name, "User:") // As ACLs spell it, it would match nobody.
		}
		switch {
		case flag.Changed && each:
			return nil, usagef("give --%s or --default-%[1]s, but not both", kind)
		case flag.Changed && name == "":
			return nil, usagef("--%s is empty", kind)
		case flag.Changed:
			entity = append(entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: &name})
		case each:
			entity = append(entity, kadm.ClientQuotaEntityComponent{Type: kind})
		}
	}
	if len(entity) == 0 {
		return nil, usagef("say whose quota it is, with --user, --default-user, --client-id or --default-client-id")
	}
	return entity, nil
}

func entityInWords(entity kadm.ClientQuotaEntity) string {
	words := make([]string, len(entity))
	for i, part := range entity {
		if words[i] = "each " + part.Type; part.Name != nil {
			words[i] = fmt.Sprintf("%s %q", part.Type, *part.Name)
		}
	}
	return strings.Join(words, ", ")
}

// describeQuotas gives all for no filter, and otherwise only the entity that has just its parts.
func describeQuotas(ctx context.Context, admin *kadm.Client, filter []kadm.DescribeClientQuotaComponent) (kadm.DescribedClientQuotas, error) {
	found, err := admin.DescribeClientQuotas(ctx, filter != nil, filter)
	if _, denied := errors.AsType[*kadm.AuthError](err); denied {
		return nil, errors.New("listing quotas needs DescribeConfigs on the cluster; use a reader's or an operator's certificate")
	} else if err != nil {
		return nil, fmt.Errorf("list the quotas: %w", err)
	}
	return found, nil
}

func alterQuota(ctx context.Context, admin *kadm.Client, entity kadm.ClientQuotaEntity, ops []kadm.AlterClientQuotaOp) error {
	answers, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: ops}})
	for _, a := range answers {
		if err = a.Err; err != nil && a.ErrMessage != "" {
			err = errors.New(a.ErrMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("change the quota for %s: %w", entityInWords(entity), err)
	}
	return nil
}

// parseByteRate's error completes a sentence that begins with the text.
func parseByteRate(text string) (float64, error) {
	rate, err := regions.ParseRate(strings.TrimSpace(text))
	if err == nil && rate < 1 {
		err = errors.New("is under a byte a second; to lift a quota, use `holdfast quota remove`")
	}
	return float64(rate), err
}

// formatByteRate is exact, and parseByteRate reads it.
func formatByteRate(rate float64) string {
	if rate == 0 {
		return "-"
	}
	for _, unit := range []struct {
		name string
		size float64
	}{{"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1e3}} {
		if math.Mod(rate, unit.size) == 0 {
			return fmt.Sprintf("%.0f %s/s", rate/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%.0f B/s", rate)
}
