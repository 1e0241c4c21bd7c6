package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

// stragglerWait is how long other informants may take once one has answered.
const stragglerWait = 100 * time.Millisecond

// A finder learns which server is the primary. Its calls never overlap.
//
// The failover and cluster clients of go-redis do this too, but they change
// servers without saying so, and print to stderr.
type finder struct {
	store      *store
	scope      *scope
	informants map[string]*goredis.Client // Sentinels or Cluster nodes, by address
	epoch      int64                      // of the newest configuration seen
}

// A sighting is one informant's answer.
type sighting struct {
	addr  string
	epoch int64
	shard []string // Cluster nodes worth asking next time
	err   error
}

func (f *finder) primary(ctx context.Context) (string, error) {
	switch f.store.topology {
	case sentinel:
		return f.canvass(ctx, f.store.sentinel, f.askSentinel)
	case cluster:
		return f.canvass(ctx, f.store.server, f.askNode)
	case failoverDialer:
		conn, err := f.store.server.Dialer(ctx, "tcp", f.store.hosts[0])
		if err != nil {
			return "", f.store.explain(err)
		}
		return conn.RemoteAddr().String(), conn.Close()
	default:
		return f.store.hosts[0], nil
	}
}

// canvass asks every informant and believes the newest configuration, so that
// one which missed a failover cannot lead back to the old primary.
func (f *finder) canvass(ctx context.Context, login goredis.Options, ask func(context.Context, *goredis.Client) sighting) (string, error) {
	f.enlist(login, f.store.hosts)
	answers := make(chan sighting, len(f.informants))
	for _, informant := range f.informants {
		f.scope.running.Go(func() { answers <- ask(ctx, informant) })
	}
	var best sighting
	var refusal, failure error
	var stragglers <-chan time.Time
gather:
	for range f.informants {
		select {
		case <-ctx.Done():
			break gather
		case <-stragglers:
			break gather
		case a := <-answers:
			switch {
			case driver.IsPermanent(a.err):
				refusal = a.err
				continue
			case a.err != nil:
				failure = a.err
				continue
			case a.epoch < f.epoch:
				failure = errors.New("redis: the informants are behind")
				continue
			}
			best, f.epoch = a, a.epoch
			if stragglers == nil {
				stragglers = time.After(stragglerWait)
			}
		}
	}
	if best.addr == "" {
		if f.store.proven.Load() { // the one that refuses may just have restarted
			refusal = cmp.Or(failure, ctx.Err(), refusal)
		}
		return "", cmp.Or(refusal, failure, ctx.Err(), errors.New("redis: no server knows the current primary"))
	}
	f.enlist(login, best.shard)
	return best.addr, nil
}

func (f *finder) enlist(login goredis.Options, addrs []string) {
	for _, addr := range addrs {
		if f.informants[addr] == nil {
			f.informants[addr] = f.scope.client(login, addr)
		}
	}
}

func (f *finder) askSentinel(ctx context.Context, informant *goredis.Client) sighting {
	state := goredis.NewMapStringStringCmd(ctx, "sentinel", "master", f.store.master)
	addr := goredis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", f.store.master)
	if err := pipeline(ctx, informant, state, addr); err != nil {
		return sighting{err: fmt.Errorf("asking a Sentinel: %w", f.store.explain(err))}
	}
	epoch, err := strconv.ParseInt(state.Val()["config-epoch"], 10, 64)
	if err != nil || len(addr.Val()) != 2 {
		return sighting{err: errors.New("redis: a Sentinel gave a malformed answer")}
	}
	return sighting{addr: net.JoinHostPort(addr.Val()[0], addr.Val()[1]), epoch: epoch}
}

func (f *finder) askNode(ctx context.Context, informant *goredis.Client) sighting {
	info := goredis.NewStringCmd(ctx, "cluster", "info")
	slot := goredis.NewIntCmd(ctx, "cluster", "keyslot", f.store.layout.locksKey())
	ranges := goredis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	if err := pipeline(ctx, informant, info, slot, ranges); err != nil {
		return sighting{err: f.store.explain(err)}
	}
	i := slices.IndexFunc(ranges.Val(), func(r goredis.ClusterSlot) bool {
		return int64(r.Start) <= slot.Val() && slot.Val() <= int64(r.End) && len(r.Nodes) > 0
	})
	if i < 0 {
		return sighting{err: fmt.Errorf("redis: no Cluster node serves slot %d", slot.Val())}
	}
	var found sighting
	found.epoch, _ = strconv.ParseInt(infoField(info.Val(), "cluster_current_epoch"), 10, 64)
	asked, _, _ := net.SplitHostPort(informant.Options().Addr)
	for _, node := range ranges.Val()[i].Nodes {
		host, port, _ := net.SplitHostPort(node.Addr) // no host means the one that was asked
		found.shard = append(found.shard, net.JoinHostPort(cmp.Or(host, asked), port))
	}
	found.addr = found.shard[0]
	return found
}

// pipeline sends cmds in one round trip and returns the first error.
func pipeline(ctx context.Context, client *goredis.Client, cmds ...goredis.Cmder) error {
	_, err := client.Pipelined(ctx, func(p goredis.Pipeliner) error { return p.BatchProcess(ctx, cmds...) })
	return err
}

// infoField returns a field of an INFO reply, or "".
func infoField(info, name string) string {
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
