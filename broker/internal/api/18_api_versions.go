package api

// ApiVersions, v0 to v4.
//
// No client has to send it first. A version that is too new is answered in v0, with
// UNSUPPORTED_VERSION, and the connection stays open. The client's name is not checked, and there
// are no features.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) handleAPIVersions(context.Context, *call, *kmsg.ApiVersionsRequest) reply {
	return ready(s.apiVersions())
}

func (s *Server) refuseAPIVersions() reply {
	resp := s.apiVersions()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	return ready(resp)
}

func (s *Server) apiVersions() *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	for _, r := range s.routes {
		resp.ApiKeys = append(resp.ApiKeys,
			kmsg.ApiVersionsResponseApiKey{ApiKey: r.key, MinVersion: r.minVersion, MaxVersion: r.maxVersion})
	}
	return resp
}
