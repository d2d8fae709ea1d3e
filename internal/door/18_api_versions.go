package door

// ApiVersions, v0 to v4.
//
// No client has to send it first. A version that is too new is answered in v0, with
// UNSUPPORTED_VERSION, and the connection stays open. The client's name is not checked, and there
// are no features.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func refuseAPIVersions() Reply {
	resp := apiVersions()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	return Ready(resp)
}

func apiVersions() *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	for key, v := range versions {
		if v != nil {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: v.min, MaxVersion: v.max})
		}
	}
	return resp
}
