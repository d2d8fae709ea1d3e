package wan

import (
	"bytes"
	"io"
)

// peerHeader is X-PeerURLs as Go writes it. etcd's raft requests name their sender's peer URL in it.
const peerHeader = "\r\nX-Peerurls: http://"

// maxPeerLine is longer than that header's line with any address.
const maxPeerLine = 128

// peerReader finds which site an etcd member's peer is at, before it hands over the bytes that say
// so. Probes have no such header, and raft may reuse a probe's connection, so it keeps looking.
type peerReader struct {
	io.Reader
	routes []Route
	// found is called at most once.
	found func(site string)
	// tail is the end of the earlier reads, since the header may span two.
	tail []byte
}

func (r *peerReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if r.found == nil {
		return n, err
	}
	r.tail = append(r.tail, b[:n]...)
	for _, route := range r.routes {
		if route.From == "" && bytes.Contains(r.tail, []byte(peerHeader+route.Listen+"\r\n")) {
			r.found(route.To)
			r.found, r.tail = nil, nil
			return n, err
		}
	}
	r.tail = append(r.tail[:0], r.tail[max(len(r.tail)-maxPeerLine, 0):]...)
	return n, err
}
