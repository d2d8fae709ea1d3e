package api

import "github.com/holdfast/holdfast/broker/internal/metrics"

// reader is who sent a connection's last fetch. Each request may name another client id.
type reader struct {
	principal, clientID string
	id                  metrics.Reader
}

// countFetched comes as the answer is sent, when no quota can take its records out any more.
func (c *conn) countFetched(r *fetchResponse) {
	if metrics.Off.Load() || r.recordBytes() == 0 {
		return
	}
	if by := r.call; c.reader.id == 0 || c.reader.principal != by.principal || c.reader.clientID != by.clientID {
		c.reader = reader{by.principal, by.clientID, metrics.ReaderOf(by.principal, c.host, by.clientID)}
	}
	for i := range r.sources {
		// Only a range without records can lie in a gap.
		if src := &r.sources[i]; src.records != nil && !src.records.Hollow() {
			c.tally.Fetched(c.reader.id, src.id, src.records.Base(), src.records.End(), src.records.Len())
		}
	}
}
