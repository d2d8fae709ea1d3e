package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func etcdSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot FILE",
		Short: "Save the group's metadata to a file",
		Long: `Save every key of the group, at one revision, from an embedded or an external etcd. With security, it needs a
server's certificate. The file has no messages and no committed offsets, but it has users' password hashes.`,
		Args: oneArgument("file"),
	}
	force := cmd.Flags().Bool("force", false, "replace the file if there is one")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		switch info, err := os.Lstat(path); {
		case err != nil:
		case !info.Mode().IsRegular():
			return usagef("%q is there, and is not a plain file; name a new one", path)
		case !*force:
			return fmt.Errorf("%q exists; name a new file, or add --force to replace it", path)
		}
		_, store, err := openEtcd(cmd)
		if err != nil {
			return err
		}
		defer store.Close()
		snapshot, err := store.Snapshot(cmd.Context())
		if err != nil {
			return withEtcdRunbook(err)
		}
		data, err := snapshot.Marshal()
		if err == nil {
			err = writePrivately(path, data)
		}
		if err != nil {
			return fmt.Errorf("cannot write %q: %w", path, err)
		}
		summary := summarizeSnapshot(path, snapshot)
		return output.print(summary, func(p *page) { p.line("Wrote %s.", summary) })
	}
	return cmd
}

// openEtcd is for the commands that speak to etcd itself, as only a server may.
func openEtcd(cmd *cobra.Command) (*regions.Topology, *metadata.Store, error) {
	topology, err := loadOwnTopology(cmd)
	if err != nil {
		return nil, nil, err
	}
	if self, err := topology.Identity().Self(); err != nil || self.Role != trust.Member {
		return nil, nil, usagef("`%s` needs a server's certificate, and this is %s; run it on a server's host, with --cert naming that server's", cmd.CommandPath(), self)
	}
	store, err := metadata.Open(topology, slog.New(slog.DiscardHandler))
	return topology, store, err
}

func withEtcdRunbook(err error) error {
	if errors.Is(err, metadata.ErrUnavailable) {
		return fmt.Errorf("%w; see holdfast runbook etcd-quorum-loss", err)
	}
	return err
}

type snapshotSummary struct {
	File      string    `json:"file"`
	Group     string    `json:"group"`
	ClusterID string    `json:"cluster_id"`
	TakenAt   time.Time `json:"taken_at"`
	Term      int       `json:"term"`
	Revision  int64     `json:"revision"`
	Keys      int       `json:"keys"`
}

func summarizeSnapshot(path string, s *metadata.Snapshot) snapshotSummary {
	summary := snapshotSummary{File: path, Group: s.Group, ClusterID: s.ClusterID(), TakenAt: s.TakenAt, Term: int(s.Term()), Revision: int64(s.Revision())}
	for range s.Under(decide.Key("")) {
		summary.Keys++
	}
	return summary
}

func (s snapshotSummary) String() string {
	return fmt.Sprintf("%s: %d keys of %s as of %s, in term %d", shellWord(s.File), s.Keys, s.Group, s.TakenAt.Format(time.RFC3339), s.Term)
}

// writePrivately leaves the old file or the whole new one, which only its owner can read.
func writePrivately(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".snapshot-*")
	if err != nil {
		return fmt.Errorf("%w; name a file in a folder that you can write to", errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(f.Name()) }() // It is gone if all went well.
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
