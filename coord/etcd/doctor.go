package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/interlock/interlock/internal/driver"
)

// faults are those on the store's page, with the first releases that have each fix.
var faults = []struct {
	effect string
	fixed  []driver.Release
}{
	{"revoke live leases when a stalled leader is deposed", []driver.Release{{3, 4, 31}, {3, 5, 13}}},
	{"skip a deletion in a watch at a compaction", []driver.Release{{3, 4, 36}, {3, 5, 18}}},
	{"answer reads from the past after a pause", []driver.Release{{3, 4, 42}, {3, 5, 28}, {3, 6, 9}}},
}

// A report is what one member tells.
type report struct {
	host                  string
	status                *pb.StatusResponse
	members               []*pb.Member
	statusErr, membersErr error
}

func (s *session) Examine(ctx context.Context) (findings []driver.Finding) {
	var history driver.Finding
	var searching sync.WaitGroup
	searching.Go(func() { history = s.compaction(ctx) })
	reports := s.reports(ctx)
	searching.Wait()
	for _, r := range reports {
		findings = append(findings, r.release())
	}
	// These prefer a member that answered, and of those the fullest.
	listing := reports[max(slices.IndexFunc(reports, func(r report) bool { return r.membersErr == nil }), 0)]
	fullest := slices.MaxFunc(reports, func(a, b report) int { return cmp.Compare(a.status.GetDbSize(), b.status.GetDbSize()) })
	if len(listing.members) > len(reports) {
		findings = append(findings, driver.Unasked(len(reports), len(listing.members)))
	}
	return append(findings,
		driver.CheckDurability.Unknown("etcd does not tell whether it flushes its log", "see that no member runs with --unsafe-no-fsync"),
		listing.replication(), history, fullest.quota())
}

// reports asks each endpoint, or a borrowed client's connection.
func (s *session) reports(ctx context.Context) []report {
	if client := s.store.cfg.Client; client != nil {
		if conn := client.ActiveConnection(); conn != nil {
			return []report{askMember(ctx, "the lent client's member", conn)}
		}
		return []report{unreached("the lent client's member", errors.New("it has no connection"))}
	}
	reports := make([]report, len(s.store.cfg.Endpoints))
	var asking sync.WaitGroup
	for i, host := range s.store.cfg.Endpoints {
		asking.Go(func() {
			d := newDialer(s.store, s.cfg, reporter{})
			defer d.hangUpOnMember()
			if l, err := d.reach(ctx, host); err != nil {
				reports[i] = unreached(host, err)
			} else {
				reports[i] = askMember(metadata.NewOutgoingContext(ctx, l.header), host, d.conn)
			}
		})
	}
	asking.Wait()
	return reports
}

func unreached(host string, err error) report {
	return report{host: host, statusErr: err, membersErr: err}
}

func askMember(ctx context.Context, host string, conn *grpc.ClientConn) report {
	status, statusErr := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	list, membersErr := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	return report{host, status, list.GetMembers(), rpctypes.Error(statusErr), rpctypes.Error(membersErr)}
}

const askAsRoot = "see that the member is up, and run this as a user with the root role"

func (r report) release() driver.Finding {
	release, err := driver.ParseRelease(r.status.GetVersion())
	if err = cmp.Or(r.statusErr, err); err != nil {
		return driver.CheckRelease.Unread("the release of "+r.host, err, askAsRoot)
	}
	server := fmt.Sprintf("etcd %v on %s", release, r.host)
	var effects []string
	for _, f := range faults {
		if release.Lacks(f.fixed...) {
			effects = append(effects, f.effect)
		}
	}
	if effects == nil {
		return driver.NoKnownFault(server)
	}
	return driver.CheckRelease.Fail(server+" can "+strings.Join(effects, ", and ")+", so a lock could have two holders",
		"upgrade to at least 3.4.42, 3.5.28 or 3.6.9")
}

func (r report) replication() driver.Finding {
	if r.membersErr != nil {
		return driver.CheckReplication.Unread("the members", r.membersErr, askAsRoot)
	}
	return driver.Quorum(len(slices.DeleteFunc(slices.Clone(r.members), (*pb.Member).GetIsLearner)))
}

func (r report) quota() driver.Finding {
	const fix = "compact and defragment, or raise --quota-backend-bytes"
	switch {
	case r.statusErr != nil:
		return driver.CheckQuota.Unread("the size of the database", r.statusErr, askAsRoot)
	case slices.ContainsFunc(r.status.Errors, func(alarm string) bool { return strings.Contains(alarm, "NOSPACE") }):
		return driver.CheckQuota.Fail("the database is full, and grants no lock", fix+"; then run etcdctl alarm disarm")
	case r.status.DbSizeQuota == 0:
		return driver.CheckQuota.Unknown(fmt.Sprintf("%.1f MiB are used, and this member does not tell its quota", float64(r.status.DbSize)/(1<<20)),
			"compare that with --quota-backend-bytes, 2 GiB by default")
	}
	return driver.Usage(r.status.DbSize, r.status.DbSizeQuota, fix)
}

// compaction finds how many revisions are kept, since etcd does not tell its flags.
func (s *session) compaction(ctx context.Context) driver.Finding {
	const (
		fix  = "run etcd with --auto-compaction-retention=5m"
		many = 1_000_000 // revisions, which take some hundreds of megabytes
	)
	latest, err := s.get(ctx, s.keys.probe())
	if err != nil {
		return driver.CheckCompaction.Unread("the history", err, fix)
	}
	revisions := int(latest.Header.GetRevision())
	dropped := sort.Search(revisions, func(i int) bool {
		_, readErr := s.get(ctx, s.keys.probe(), clientv3.WithRev(int64(i+1)), clientv3.WithSerializable())
		if errors.Is(readErr, rpctypes.ErrCompacted) {
			return false
		}
		err = cmp.Or(err, readErr)
		return true
	})
	switch kept := revisions - dropped; {
	case err != nil:
		return driver.CheckCompaction.Unread("the history", err, fix)
	case kept >= many:
		return driver.CheckCompaction.Warn(fmt.Sprintf("%d revisions are kept, and each lock adds two", kept), fix)
	case dropped == 0:
		return driver.CheckCompaction.Unknown(fmt.Sprintf("none of %d revisions has been compacted yet, and by default none ever is", kept), fix)
	default:
		return driver.CheckCompaction.OK(fmt.Sprintf("the history has been compacted, to its last %d revisions", kept))
	}
}
