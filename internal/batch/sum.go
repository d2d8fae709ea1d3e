package batch

import (
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Sum checks the CRC of a batch that is read in pieces.
type Sum struct{ stored, computed uint32 }

// NewSum begins with the first piece, which holds at least the header.
func NewSum(first []byte) Sum { return Sum{be.Uint32(first[atCRC:]), checksum(first)} }

// Add takes the next piece.
func (s *Sum) Add(piece []byte) { s.computed = crc32.Update(s.computed, castagnoli, piece) }

// Check is to be called after the last piece.
func (s *Sum) Check() error {
	if s.stored != s.computed {
		return refuse(kerr.CorruptMessage, "the batch's CRC is %08x, but its bytes give %08x", s.stored, s.computed)
	}
	return nil
}
