package redisserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/interlock/interlock/internal/testserver"
)

// do runs one command on a node.
func (d *deployment) do(ctx context.Context, node int, args ...any) (*goredis.Cmd, error) {
	dial := new(net.Dialer).DialContext
	if d.TLS {
		dial = (&tls.Dialer{Config: d.cluster.Certs.ClientConfig()}).DialContext
	}
	conn, err := dial(ctx, "tcp", testserver.Loopback(d.ports[node])) // go-redis would print the failure
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	options := goredis.Options{
		Dialer:   func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Protocol: 2, MaxRetries: -1, ContextTimeoutEnabled: true, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if !d.isSentinel(node) {
		options.Password = d.Password
	}
	client := goredis.NewClient(&options)
	defer client.Close()
	cmd := client.Do(ctx, args...)
	return cmd, cmd.Err()
}

// A step is a command to repeat on a node until its reply contains want.
type step struct {
	node int
	want string
	args []any
}

// form waits until the deployment could fail over.
func (d *deployment) form() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch d.Topology {
	case Sentinel:
		return d.run(ctx, append([]step{{1, "master_link_status:up", []any{"info", "replication"}}},
			each(2, 5, "num-other-sentinels 2", "sentinel", "master", Master)...)...)
	case Cluster:
		return d.formCluster(ctx)
	default:
		return nil
	}
}

func (d *deployment) formCluster(ctx context.Context) error {
	const slots, primaries = 16384, 3
	var steps []step
	for i := range primaries {
		steps = append(steps,
			step{i, "OK", []any{"cluster", "addslotsrange", i * slots / primaries, (i+1)*slots/primaries - 1}},
			step{i, "OK", []any{"cluster", "set-config-epoch", i + 1}})
	}
	for i := 1; i < len(d.ports); i++ {
		steps = append(steps, each(0, i, "OK", "cluster", "meet", "127.0.0.1", d.ports[i], d.busses[i])...)
	}
	for i := range primaries {
		id, err := d.do(ctx, i, "cluster", "myid")
		if err != nil {
			return err
		}
		steps = append(steps, step{primaries + i, "OK", []any{"cluster", "replicate", id.Val()}})
	}
	return d.run(ctx, slices.Concat(steps,
		each(primaries, len(d.ports), "master_link_status:up", "info", "replication"),
		each(0, len(d.ports), "cluster_state:ok", "cluster", "info"))...)
}

// each returns one step for each node from first to just before end.
func each(first, end int, want string, args ...any) (steps []step) {
	for node := first; node < end; node++ {
		steps = append(steps, step{node, want, args})
	}
	return steps
}

func (d *deployment) run(ctx context.Context, steps ...step) error {
	for _, s := range steps {
		for {
			reply, err := d.do(ctx, s.node, s.args...)
			if err == nil && strings.Contains(fmt.Sprint(reply.Val()), s.want) {
				break
			}
			if ctx.Err() != nil {
				return errors.Join(fmt.Errorf("redis node %d never answered %v with %q", s.node, s.args, s.want), err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func (d *deployment) isPrimary(ctx context.Context, node int) (bool, error) {
	role, err := d.do(ctx, node, "info", "replication")
	return err == nil && strings.Contains(fmt.Sprint(role.Val()), "role:master"), err
}

func (d *deployment) leads(ctx context.Context, n *testserver.Node) (bool, error) {
	if _, err := d.do(ctx, n.Index, "exists", "{interlock}"); err != nil { // a Cluster redirects
		return false, err
	}
	return d.isPrimary(ctx, n.Index)
}

// census counts the sessions, and the entries, records and stray keys, in database 0.
// Each member that an entry or session needs counts, so that a stray one shows.
const census = `#!lua flags=no-writes,allow-cross-slot-keys
local items, sessions = 0, 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  if redis.call('TYPE', key).ok == 'zset' then
    local live = redis.call('ZLEXCOUNT', key, '[s ', '(s!')
    local fixed = 2 * live + redis.call('ZLEXCOUNT', key, '[c ', '(c!')
    items, sessions = items + math.ceil((redis.call('ZCARD', key) - fixed) / 3), sessions + live
  else
    items = items + 1
  end
end
return {items, sessions, #redis.call('PUBSUB', 'CHANNELS', '*:/*')}`

var publishCalls = regexp.MustCompile(`cmdstat_publish:calls=(\d+)`)

// footprint leaves out the token counters, which stay for good. Watches are
// channels with a subscriber, and Writes the changes that were published.
func (d *deployment) footprint(ctx context.Context) (f testserver.Footprint, err error) {
	for _, n := range d.cluster.Nodes {
		if !n.Healthy() || d.isSentinel(n.Index) {
			continue
		}
		primary, err := d.isPrimary(ctx, n.Index)
		if err != nil {
			return f, err
		}
		if primary {
			if err := d.measure(ctx, n.Index, &f); err != nil {
				return f, err
			}
		}
	}
	return f, nil
}

func (d *deployment) measure(ctx context.Context, node int, f *testserver.Footprint) error {
	reply, err := d.do(ctx, node, "eval", census, 0)
	if err != nil {
		return err
	}
	counts, err := reply.Int64Slice()
	if err != nil {
		return err
	}
	f.Items, f.Sessions, f.Watches = f.Items+int(counts[0]), f.Sessions+int(counts[1]), f.Watches+int(counts[2])
	if reply, err = d.do(ctx, node, "info", "commandstats"); err != nil {
		return err
	}
	if m := publishCalls.FindStringSubmatch(fmt.Sprint(reply.Val())); m != nil {
		calls, _ := strconv.ParseInt(m[1], 10, 64)
		f.Writes += calls
	}
	return nil
}
