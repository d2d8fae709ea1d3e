package member

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// ready is nil if the member counts towards a quorum that can write, so that another may be stopped.
func (m *member) ready(ctx context.Context) error {
	s := m.serving.Load()
	if s == nil {
		return errors.New("etcd has not started; the log says what it waits for")
	}
	etcd := s.etcd.Server
	if alarms := etcd.Alarms(); len(alarms) > 0 {
		return fmt.Errorf("etcd has the alarm %s, and refuses writes", alarms[0].Alarm)
	}
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	// This waits until the member has applied all that a quorum has committed, and touches no file.
	if _, err := etcd.MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true}); err != nil {
		return errors.New("it has no quorum, or is catching up")
	}
	if self := etcd.Cluster().Member(etcd.MemberID()); self == nil || self.IsLearner {
		return errors.New("it has no vote yet")
	}
	return nil
}
