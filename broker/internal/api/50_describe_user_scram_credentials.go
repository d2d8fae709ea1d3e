package api

// DescribeUserScramCredentials, v0.
//
// It gives mechanisms and counts, and never a salt or a key.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
)

// scramMechanisms is in the order of the protocol's numbers, which begin at 1.
var scramMechanisms = [...]auth.Mechanism{auth.Scram256, auth.Scram512}

func (s *Server) handleDescribeUserSCRAMCredentials(_ context.Context, c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) reply {
	if c.tooManyNames(len(req.Users)) {
		return nil
	}
	return func() kmsg.Response { return s.describeUsers(c, req) }
}

func (s *Server) describeUsers(c *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp, view := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse(), s.cfg.Metadata.View()
	var denied error
	if !c.may(kmsg.ACLOperationDescribe, theCluster) {
		denied = refuse(kerr.ClusterAuthorizationFailed, "%s may not Describe the cluster", c.principal)
		resp.ErrorCode, resp.ErrorMessage = errorCode(denied), errorMessage(denied)
	} else if len(req.Users) == 0 {
		for name, user := range view.Users() {
			resp.Results = append(resp.Results, describeUser(name, user))
		}
	}
	users, named := counted(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	for _, u := range users {
		var err error
		switch user := view.User(u.Name); {
		case denied != nil:
			err = kerr.ClusterAuthorizationFailed
		case named[u.Name] > 1:
			err = refuse(kerr.DuplicateResource, "the request names the user more than once")
		case user.Credentials == nil:
			err = refuse(kerr.ResourceNotFound, "there is no such user")
		default:
			resp.Results = append(resp.Results, describeUser(u.Name, user))
			continue
		}
		resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{User: u.Name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return resp
}

func describeUser(name string, user decide.User) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
	for i, m := range scramMechanisms {
		if credential, ok := user.Credentials[string(m)]; ok {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(i + 1), Iterations: int32(credential.Iterations)})
		}
	}
	return result
}
