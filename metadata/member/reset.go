package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/regions"
)

const (
	// resetFile asks a running member to start over. It is a file and not a route, so that only
	// someone who could delete the member's data can ask.
	resetFile = "reset-requested"
	// resetPoll is how often a member looks for it, and resetLimit how long it then has to be done.
	resetPoll  = 500 * time.Millisecond
	resetLimit = 30 * time.Second
	// quorumLimit outlasts an election.
	quorumLimit = 3 * electionTimeout
)

// ErrAlone means that there is nothing for Reset to do.
var ErrAlone = errors.New("it is already a cluster of its own")

// CheckReset returns nil if [Reset] may go ahead: the member runs on this host, and no member has a quorum.
func CheckReset(ctx context.Context, c Config) error {
	m, err := newMember(c)
	if err != nil {
		return err
	}
	if _, err := os.Stat((&folder{path: m.DataDir}).recordFile()); err != nil {
		return fmt.Errorf("%w; start %s, and run this on its host as a user who can write to its data folder", err, m.Name)
	}
	asking, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	if _, ok := m.ask(asking, m.EtcdMember); !ok {
		return fmt.Errorf("%s does not answer at %s; start it first", m.Name, m.HTTP)
	}
	all := append([]regions.EtcdMember{m.EtcdMember}, m.others()...)
	sizes := make([]int, len(all))
	var sizing sync.WaitGroup
	for i, member := range all {
		sizing.Go(func() { sizes[i] = m.quorumOf(ctx, member) })
	}
	sizing.Wait()
	switch i := slices.IndexFunc(sizes, func(size int) bool { return size > 0 }); {
	case sizes[0] == 1:
		return ErrAlone
	case i >= 0:
		return fmt.Errorf("%s has a quorum, and a second etcd would split the group; see holdfast runbook etcd-quorum-loss", all[i].Name)
	}
	return ctx.Err()
}

// quorumOf counts the members of a member's cluster. It is 0 unless that has a quorum.
func (m *member) quorumOf(ctx context.Context, member regions.EtcdMember) int {
	ctx, cancel := context.WithTimeout(ctx, quorumLimit)
	defer cancel()
	if r, ok := m.ask(ctx, member); !ok || !r.Running {
		return 0
	}
	client, err := m.dial(member.Client)
	if err != nil {
		return 0
	}
	defer client.Close()
	for ctx.Err() == nil {
		if list, err := listMembers(ctx, client); err == nil {
			return len(list.Members)
		}
		time.Sleep(minPause)
	}
	return 0
}

// Reset has a member that runs on this host move its data aside and found a new, empty cluster alone.
// Members with no data then join it. The caller has made [CheckReset].
func Reset(ctx context.Context, c Config) error {
	m, err := newMember(c)
	if err != nil {
		return err
	}
	request := filepath.Join(m.DataDir, resetFile)
	if err := os.WriteFile(request, nil, 0o640); err != nil {
		return fmt.Errorf("%w; run this as a user who can write to %s's data folder", err, m.Name)
	}
	defer os.Remove(request) //nolint:errcheck // The member has taken it, unless this fails anyway.
	ctx, cancel := context.WithTimeout(ctx, resetLimit)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(minPause) {
		_, err := os.Stat(request)
		if r, _ := m.ask(ctx, m.EtcdMember); errors.Is(err, fs.ErrNotExist) && len(r.Roster) == 1 && m.quorumOf(ctx, m.EtcdMember) > 0 {
			return nil
		}
	}
	return fmt.Errorf("%s has not started over: %w; look at its log", m.Name, ctx.Err())
}

func takeResetRequest(dataDir string) (bool, error) {
	err := os.Remove(filepath.Join(dataDir, resetFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// untilReset runs live, and ends it early if there is a request.
func (m *member) untilReset(ctx context.Context, live func(context.Context) error) (reset bool, err error) {
	living, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- live(living) }()
	poll := time.NewTicker(resetPoll)
	defer poll.Stop()
	for {
		select {
		case err := <-ended:
			return false, err
		case <-poll.C:
		}
		if _, err := os.Stat(filepath.Join(m.DataDir, resetFile)); err == nil {
			stop()
			return true, <-ended
		}
	}
}

// startOver leaves the folder as that of the only member of a roster. After a crash on the way, the
// member is as it was, or has no data and waits.
func (m *member) startOver() error {
	if requested, err := takeResetRequest(m.DataDir); !requested {
		m.publish(false)
		return err
	}
	f := m.folder
	aside := f.etcdDir() + "-before-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(f.etcdDir(), aside); errors.Is(err, fs.ErrNotExist) {
		aside = "none"
	} else if err != nil {
		return err
	}
	ticket := rand.Text()
	if err := f.save(ticket, roster{m.Name: ticket}); err != nil {
		return err
	}
	f.hasLog = false
	m.publish(false)
	m.log.Warn("this etcd member is founding a new, empty cluster alone, as it was asked to", "old_data", aside)
	return nil
}
