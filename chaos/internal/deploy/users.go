package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/lab"
)

const (
	// scramIterations is Kafka's default.
	scramIterations = 4096
	// enrollLimit is how long a new user has to be known to every broker.
	enrollLimit = 30 * time.Second
)

// Login is User's. It is nil without security.
func (d *Deployment) Login() *auth.Login { return d.login }

// AsUser lets a Kafka client log in as User. It is empty without security.
func (d *Deployment) AsUser() []kgo.Opt { return d.As(d.login).Options() }

// admitUser makes User, unless an earlier start has, and writes the clients' files. The password's file is
// written once the brokers know it, so that a start which was cut short is made up for by the next.
func (d *Deployment) admitUser(ctx context.Context, o occasion) (err error) {
	path := d.ClientFiles().Password
	_, err = os.Lstat(path)
	fresh := errors.Is(err, fs.ErrNotExist)
	if d.login = newLogin(lab.User); !fresh {
		if d.login.Password, err = auth.SecretFile(path); err != nil {
			return fmt.Errorf("%s: %w; delete it, and %s gets a new password", path, err, lab.User)
		}
	}
	if fresh || o == firstStart {
		// Brokers learn of changes in order, so one that takes the login has the ACLs.
		if err := d.Allow(ctx, "User:"+lab.User); err != nil {
			return err
		}
		if err := d.enroll(ctx, d.login); err != nil {
			return err
		}
	}
	return d.writeClientFiles()
}

func newLogin(name string) *auth.Login {
	return &auth.Login{Mechanism: auth.Scram512, User: name, Password: auth.Secret(rand.Text())}
}

// AddUser has the operator make a user with no rights, and returns once every running broker takes its login.
func (d *Deployment) AddUser(ctx context.Context, name string) (*auth.Login, error) {
	login := newLogin(name)
	return login, d.enroll(ctx, login)
}

// Allow has the operator give a principal the rights that User has.
func (d *Deployment) Allow(ctx context.Context, principal string) error {
	return d.administer(ctx, "give "+principal+" its ACLs", func(ctx context.Context, admin *kadm.Client) error {
		results, err := admin.CreateACLs(ctx, kadm.NewACLs().Allow(principal).AllowHosts("*").Operations(kadm.OpAll).
			Topics("*").Groups("*").TransactionalIDs("*").ResourcePatternType(kadm.ACLPatternLiteral))
		for _, r := range results {
			err = cmp.Or(err, r.Err)
		}
		return err
	})
}

func (d *Deployment) enroll(ctx context.Context, login *auth.Login) error {
	return d.administer(ctx, "make the user "+login.User, func(ctx context.Context, admin *kadm.Client) error {
		// A request may name a user only once. The login's own mechanism comes last.
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{
				{User: login.User, Mechanism: mechanism, Iterations: scramIterations, Password: string(login.Password)},
			})
			if err := cmp.Or(err, altered.Error()); err != nil {
				return err
			}
		}
		for _, b := range d.Processes.With(Broker).Running() {
			if err := d.awaitLogin(ctx, b, login); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *Deployment) awaitLogin(ctx context.Context, broker *Process, login *auth.Login) error {
	client, err := kgo.NewClient(append(d.As(login).Options(), kgo.SeedBrokers(broker.Address))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		if err = client.Ping(ctx); err == nil {
			return nil
		}
		if pause(ctx) != nil {
			return fmt.Errorf("%s does not take its login: %w", broker.Name, err)
		}
	}
}

func (d *Deployment) administer(ctx context.Context, what string, work func(context.Context, *kadm.Client) error) error {
	admin, err := kadm.NewOptClient(append(d.AsOperator(), kgo.SeedBrokers(d.Processes.With(Broker).Addresses()...))...)
	if err != nil {
		return err
	}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(ctx, enrollLimit)
	defer cancel()
	if err := work(ctx, admin); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
