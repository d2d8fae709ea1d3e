package api

// AlterUserScramCredentials, v0.
//
// Every broker serves it, and answers once etcd has the change. Unlike Kafka, it lets one request change
// both of a user's mechanisms, which then change together or not at all.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/sasl"
)

// alterUsersMillis stands in for the timeout that the request lacks.
const alterUsersMillis = 15_000

// userChange is all that a request asks for one user. A nil credential is one to delete.
type userChange struct {
	name        string
	credentials map[string]*decide.Credential
	err         error
}

func (s *Server) handleAlterUserSCRAMCredentials(ctx context.Context, c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) reply {
	if c.tooManyNames(len(req.Deletions) + len(req.Upsertions)) {
		return nil
	}
	ctx, cancel := c.changeContext(ctx, alterUsersMillis)
	defer cancel()
	resp, allowed := kmsg.NewPtrAlterUserSCRAMCredentialsResponse(), c.may(kmsg.ACLOperationAlter, theCluster)
	for _, change := range userChanges(req) {
		err := change.err
		if !allowed {
			err = refuse(kerr.ClusterAuthorizationFailed, "%s may not Alter the cluster", c.principal)
		} else if err == nil {
			err = s.cfg.Metadata.AlterUser(ctx, change.name, change.credentials)
			if !errors.Is(err, kerr.UnacceptableCredential) { // That name may be anything, even a password.
				c.logChange("altering a user", err, "user", change.name)
			}
		}
		if err != nil && !errors.As(err, new(*kerr.Error)) {
			err = refuse(kerr.RequestTimedOut, "etcd did not confirm the change, which may or may not have happened (%v)", err)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: change.name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return ready(resp)
}

func userChanges(req *kmsg.AlterUserSCRAMCredentialsRequest) (changes []*userChange) {
	byName := make(map[string]*userChange)
	of := func(name string) *userChange {
		if byName[name] == nil {
			byName[name] = &userChange{name: name, credentials: make(map[string]*decide.Credential)}
			changes = append(changes, byName[name])
		}
		return byName[name]
	}
	for _, d := range req.Deletions {
		of(d.Name).add(d.Mechanism, nil)
	}
	for _, u := range req.Upsertions {
		of(u.Name).add(u.Mechanism, &u)
	}
	return changes
}

func (c *userChange) add(number int8, set *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) {
	if number < 1 || int(number) > len(scramMechanisms) {
		c.err = refuse(kerr.UnsupportedSaslMechanism, "the mechanism is neither SCRAM-SHA-256 nor SCRAM-SHA-512")
		return
	}
	m := scramMechanisms[number-1]
	if _, repeated := c.credentials[string(m)]; repeated {
		c.err = refuse(kerr.DuplicateResource, "the request changes the user's credential for %s more than once", m)
	}
	if c.credentials[string(m)] = nil; set != nil {
		credential, err := sasl.NewCredential(m, int(set.Iterations), set.Salt, set.SaltedPassword)
		if c.credentials[string(m)] = &credential; err != nil {
			c.err = refuse(kerr.UnacceptableCredential, "%v", err)
		}
	}
}
