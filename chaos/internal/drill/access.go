package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/lab"
)

// guest is a user that can log in, and has no ACL.
const guest = "guest"

// question asks one broker something about the clients' topic or group, and returns the error in its answer.
type question func(context.Context, kmsg.Requestor) error

// visit is a client that puts one question to a broker.
type visit struct {
	who string
	as  auth.Credentials
	ask question
	// want is the outcome that must come of it.
	want error
}

// errHungUp is the outcome of a visit that ends early, and with no answer.
var errHungUp = errors.New("the connection was closed")

// expectGuarded requires of a secure deployment that every running broker, active or not, turns away whoever
// should be, and that the operator's command gets through.
func (r *run) expectGuarded() {
	d := r.deployment
	if !r.config.Secure {
		return
	}
	if r.guest == nil {
		login, err := d.AddUser(r.ctx, guest)
		r.must(err)
		r.guest = login
	}
	impostor := *d.Login()
	impostor.Password = r.guest.Password
	unwelcome := []visit{
		{"a client without TLS", auth.Credentials{}, describe, errHungUp},
		{"a stranger", d.As(nil), describe, errHungUp},
		{"a wrong password", d.As(&impostor), describe, kerr.SaslAuthenticationFailed},
		{"a write without rights", d.As(r.guest), write, kerr.TopicAuthorizationFailed},
		{"a read without rights", d.As(r.guest), read, kerr.TopicAuthorizationFailed},
		{"a commit without rights", d.As(r.guest), commit, kerr.GroupAuthorizationFailed},
	}
	// This shows that a refusal is not merely a broker that serves nobody.
	welcome := visit{"the clients' user", d.As(d.Login()), describe, nil}
	brokers := r.servers.With(deploy.Broker).Running()
	var visits errgroup.Group
	for _, b := range brokers {
		visits.Go(func() error {
			for _, v := range slices.Concat(unwelcome, []visit{welcome}) {
				if err := v.pay(r.ctx, b); err != nil {
					return err
				}
			}
			return nil
		})
	}
	r.must(visits.Wait())
	r.report.Refusals += len(brokers) * len(unwelcome)
	var seen struct{ Active string }
	// Its exit status tells of the group's health, which is not in question here.
	if err := r.operate(r.ctx, &seen, "status"); seen.Active == "" {
		r.must(errors.Join(errors.New("the operator's status names no active region"), err))
	}
	r.step("%d brokers each serve %s, and refuse plain text, a stranger, a wrong password, and %s's write, read and commit; the operator sees %s active",
		len(brokers), lab.User, guest, seen.Active)
}

func (v visit) pay(ctx context.Context, broker *deploy.Process) error {
	// These versions name a topic, which a client without rights could not look up the id of.
	client, err := kgo.NewClient(append(v.as.Options(), kgo.SeedBrokers(broker.Address), kgo.MaxVersions(kversion.V2_8_0()),
		kgo.DialTimeout(2*stallLimit), kgo.RequestTimeoutOverhead(2*stallLimit))...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	got := v.ask(ctx, client.SeedBrokers()[0])
	if _, answered := errors.AsType[*kerr.Error](got); got != nil && !answered && ctx.Err() == nil {
		got = fmt.Errorf("%w: %w", errHungUp, got)
	}
	if !errors.Is(got, v.want) {
		return fmt.Errorf("at %s, the outcome for %s should be %s, but is %s", broker.Name, v.who, outcome(v.want), outcome(got))
	}
	return nil
}

func outcome(err error) string {
	if err == nil {
		return "service"
	}
	return fmt.Sprintf("%q", err)
}

// errEmptyAnswer stands for an answer that leaves out what was asked about.
var errEmptyAnswer = kerr.UnknownServerError

func describe(ctx context.Context, broker kmsg.Requestor) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(workload.DefaultTopic)}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 {
		return errEmptyAnswer
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func write(ctx context.Context, broker kmsg.Requestor) error {
	request := kmsg.NewPtrProduceRequest()
	records := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(guest)})
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: workload.DefaultTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
	request.Acks = -1
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return errEmptyAnswer
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func read(ctx context.Context, broker kmsg.Requestor) error {
	request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = maxAnswer
	request.Topics = []kmsg.FetchRequestTopic{{Topic: workload.DefaultTopic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return errEmptyAnswer
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func commit(ctx context.Context, broker kmsg.Requestor) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = guest
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: workload.DefaultTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()}}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return errEmptyAnswer
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// expectDiscretion requires that no log has a password.
func (r *run) expectDiscretion() {
	for _, login := range []*auth.Login{r.deployment.Login(), r.guest} {
		if login == nil {
			continue
		}
		for _, p := range r.deployment.Processes {
			if n, err := p.Logged(string(login.Password)); n > 0 || err != nil {
				r.fail(errors.Join(fmt.Errorf("%s has %d lines with the password of %s", p.LogFile(), n, login.User), err))
			}
		}
	}
}
