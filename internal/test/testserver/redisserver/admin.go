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

	"github.com/interlock/interlock/internal/test/testserver"
)

// do runs one command on a node.
func (d *Deployment) do(ctx context.Context, node int, args ...any) (*goredis.Cmd, error) {
	dial := new(net.Dialer).DialContext
	if d.cfg.TLS {
		dial = (&tls.Dialer{Config: d.Certs.ClientConfig()}).DialContext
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
		options.Password = d.cfg.Password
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
func (d *Deployment) form() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch d.cfg.Topology {
	case Sentinel:
		return d.AwaitGroup()
	case Cluster:
		return d.formCluster(ctx)
	default:
		return nil
	}
}

// AwaitGroup waits until a Sentinel group whose servers are all up could fail
// over: one data server follows the other, and every Sentinel says so.
func (d *Deployment) AwaitGroup() (err error) {
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); {
		var leader *testserver.Node
		if leader, err = d.Leader(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second) // then the leader may be another
		err = d.run(ctx, slices.Concat(
			[]step{{1 - leader.Index, "master_link_status:up", []any{"info", "replication"}}, {leader.Index, "state=online", []any{"info", "replication"}}},
			each(2, 5, fmt.Sprint(" port ", d.publicPorts[leader.Index], " "), "sentinel", "master", Master),
			each(2, 5, "flags master link", "sentinel", "master", Master),
			each(2, 5, "num-other-sentinels 2", "sentinel", "master", Master),
			each(2, 5, "flags slave link", "sentinel", "replicas", Master))...)
		if cancel(); err == nil {
			break
		}
	}
	return err
}

func (d *Deployment) formCluster(ctx context.Context) error {
	const slots, primaries = 16384, 3
	var steps []step
	for i := range primaries {
		steps = append(steps,
			step{i, "OK", []any{"cluster", "addslotsrange", i * slots / primaries, (i+1)*slots/primaries - 1}},
			step{i, "OK", []any{"cluster", "set-config-epoch", i + 1}})
	}
	for i := 1; i < len(d.ports); i++ {
		steps = append(steps, each(0, i, "OK", "cluster", "meet", "127.0.0.1", d.publicPorts[i], d.publicBusses[i])...)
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

func (d *Deployment) run(ctx context.Context, steps ...step) error {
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

func (d *Deployment) isPrimary(ctx context.Context, node int) (bool, error) {
	role, err := d.do(ctx, node, "info", "replication")
	return err == nil && strings.Contains(fmt.Sprint(role.Val()), "role:master"), err
}

func (d *Deployment) leads(ctx context.Context, n *testserver.Node) (bool, error) {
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
    local fixed = 2 * live + redis.call('ZLEXCOUNT', key, '[c ', '(c!') + redis.call('ZLEXCOUNT', key, '[l ', '(l!')
    items, sessions = items + math.ceil((redis.call('ZCARD', key) - fixed) / 3), sessions + live
  else
    items = items + 1
  end
end
return {items, sessions, #redis.call('PUBSUB', 'CHANNELS', '*:/*')}`

var writeCalls = regexp.MustCompile(`cmdstat_(?:zadd|zremrangebylex):calls=(\d+)`)

// footprint leaves out the last token and the last lapse, which stay for good.
// Watches are channels with a subscriber, and Writes the commands that add or remove an entry.
func (d *Deployment) footprint(ctx context.Context) (f testserver.Footprint, err error) {
	for _, n := range d.Nodes {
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

func (d *Deployment) measure(ctx context.Context, node int, f *testserver.Footprint) error {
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
	for _, m := range writeCalls.FindAllStringSubmatch(fmt.Sprint(reply.Val()), -1) {
		calls, _ := strconv.ParseInt(m[1], 10, 64)
		f.Writes += calls
	}
	return nil
}
