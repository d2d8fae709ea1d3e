package broker

import (
	"net/http"

	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
)

func measureBriefly(s *session, r *http.Request) (any, error) {
	scope := measure.Scope(r.URL.Query().Get("scope"))
	if scope != measure.All && scope != measure.AtRisk {
		return nil, serve.Refuse(http.StatusBadRequest, "scope must be %s or %s", measure.All, measure.AtRisk)
	}
	return s.replicas.MeasureBriefly(scope), nil
}

func measureOne(s *session, r *http.Request) (any, error) {
	id, err := stream.ParsePartition(r.URL.Query().Get("id"))
	if err != nil {
		return nil, serve.Refuse(http.StatusBadRequest, "%v", err)
	}
	p, leads := s.replicas.MeasureOne(id)
	if !leads {
		return nil, serve.Refuse(http.StatusNotFound, "this broker does not lead %s", id)
	}
	return p, nil
}
