package log

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// The targets give their input a right CRC, which a fuzzer would never find.

func enveloped(magic string, body []byte) []byte {
	e := append(newEnvelope(magic), body...)
	return e.seal()
}

func bodyOf(envelope []byte) []byte { return envelope[8 : len(envelope)-4] }

// sampleDisk is a closed store with one partition of two segments, two epochs and a producer.
func sampleDisk(t testing.TB) (*vfs.Mem, *Log) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	l := s.Log(partition(0))
	b := makeBatch(0, 1, small)
	batch.SetProducer(b, 9, 0, 0)
	must(t, l.Append(b))
	fill(t, l, 2, 3, large)
	must(t, s.Close())
	return mem, l
}

func FuzzCheckpoint(f *testing.F) {
	mem, l := sampleDisk(f)
	f.Add(bodyOf(load(f, mem, l.store.path(checkpointName))))
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := decodeCheckpoint(enveloped(checkpointMagic, body))
		if err != nil {
			if !errors.Is(err, ErrCorrupt) {
				t.Fatal(err)
			}
			return
		}
		s := &Store{fs: vfs.NewMem(), dir: "."}
		must(t, s.writeCheckpoint(c))
		if again, err := s.readCheckpoint(); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%+v came back as %+v, %v", c, again, err)
		}
	})
}

func FuzzSummary(f *testing.F) {
	mem, l := sampleDisk(f)
	f.Add(bodyOf(load(f, mem, l.path(0, summarySuffix))))
	f.Fuzz(func(t *testing.T, body []byte) {
		ext, st, ok := decodeSummary(enveloped(summaryMagic, body), 0, 1<<20)
		if !ok {
			return
		}
		first := summarise(&segment{extent: ext}, &st).data
		if ext, st, ok = decodeSummary(first, 0, 1<<20); !ok || !bytes.Equal(summarise(&segment{extent: ext}, &st).data, first) {
			t.Fatal("a summary changed when it was written and read")
		}
	})
}

// FuzzJournalFrame recovers a store whose journal holds one frame of the given entries.
func FuzzJournalFrame(f *testing.F) {
	disk, l := sampleDisk(f)
	var seed encoder
	for _, e := range []entry{
		{entryBatches, l, Span{8, 10}, makeBatch(8, 2, small)},
		l.syncedEntry(entrySynced, 8), l.syncedEntry(entryTruncated, 4), {kind: entryRepaired, log: l},
	} {
		e.encode(&seed)
		f.Add(slices.Clone([]byte(seed)))
	}
	c, err := l.store.readCheckpoint()
	must(f, err)
	f.Fuzz(func(t *testing.T, entries []byte) {
		frame := make(encoder, 4)
		frame.count(frameHeaderBytes + len(entries))
		frame.int64(c.salt)
		frame.int64(c.frame)
		frame = append(frame, entries...)
		binary.BigEndian.PutUint32(frame, crc32.Checksum(frame[4:], castagnoli))
		mem := disk.Snapshot()
		edit(t, mem, filepath.Join(testDir, journalName), func(b []byte) []byte { copy(b[sectorBytes:], frame); return b })
		s, err := tryOpen(t, mem, testDir, tiny())
		if err != nil {
			return
		}
		defer s.Close()
		for _, p := range s.Partitions() {
			_, err := contents(s.Log(p))
			must(t, err)
		}
	})
}

// FuzzSegmentScan holds that a scan accepts exactly the batches that a plain walk does.
func FuzzSegmentScan(f *testing.F) {
	f.Add(slices.Concat(makeBatch(0, 1, small), makeBatch(2, 3, small)))
	f.Add(slices.Concat(makeBatch(0, 1, scanBytes), makeBatch(2, 1, small)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got boundary
		for {
			h, err := batch.Check(data[want.position:])
			if err != nil || h.Base != want.offset || h.Epoch < 0 {
				break
			}
			want = want.after(h)
		}
		file, err := vfs.NewMem().Create("segment")
		must(t, err)
		_, err = file.WriteAt(data, 0)
		must(t, err)
		err = scanVerified(file, boundary{}, int64(len(data)), stream.History{}, func(s *scanner) (bool, error) {
			got = s.to()
			return true, nil
		})
		if got != want || errors.Is(err, ErrCorrupt) != (want.position < int64(len(data))) {
			t.Fatalf("the scan reached %v with %v, want %v", got, err, want)
		}
	})
}
