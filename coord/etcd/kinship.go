package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/interlock/interlock/internal/driver"
)

// checkKinship asks the other members about the session's lease. Their cluster IDs prove
// nothing, since servers that were set up alike have the same.
func (st *store) checkKinship(ctx context.Context, cfg driver.SessionConfig, s *session) error {
	lease, current := s.tenure.Load().lease, s.links.state.Load().link
	if lease == 0 || current == nil || st.cfg.Client != nil {
		return nil
	}
	return st.kinship.Check(ctx, cfg, st.cfg.Endpoints, current.host, func(ctx context.Context, host string) (bool, error) {
		d := newDialer(st, cfg, reporter{})
		defer d.hangUpOnMember()
		l, err := d.reach(ctx, host)
		if err != nil {
			return false, err
		}
		left, err := l.leases.TimeToLive(metadata.NewOutgoingContext(ctx, l.header), lease)
		return err == nil && left.GrantedTTL > 0, err
	})
}

// A member is a host and the cluster that it belongs to.
type member struct {
	host    string
	cluster uint64
}

// checkCluster refuses a host that was down when the others were compared, and turns
// out to have another cluster ID. A restore gives the rest a new one too.
func (d *dialer) checkCluster(ctx context.Context, l *link) error {
	st := d.store
	if len(st.cfg.Endpoints) == 1 || d.session.Accept.TwoHolders {
		return nil
	}
	ctx, cancel := d.within(ctx, 1)
	defer cancel()
	resp, err := l.kv.Get(ctx, st.keys.probe(), clientv3.WithSerializable())
	if err != nil {
		return nil //nolint:nilerr // the next request meets the same fault, and explains it
	}
	first := st.first.Load()
	if first != nil && first.cluster != resp.Header.GetClusterId() && first.host != l.host && !st.kinship.Proven(l.host) {
		return driver.Strangers(first.host, l.host)
	}
	st.first.Store(&member{l.host, resp.Header.GetClusterId()})
	return nil
}
