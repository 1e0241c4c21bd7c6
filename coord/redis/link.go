package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

const (
	maxWires    = 8  // connections that carry commands, each opened when needed
	maxPipeline = 64 // commands in one round trip
)

// A link is a session's connections to one run of one primary. They fail together
// and never reconnect, so no event can be missed while the link lasts.
type link struct {
	*scope
	store    *store
	login    driver.Credentials
	addr     string
	run      atomic.Pointer[string] // the server's run_id, once the session is attached
	wires    *wires
	commands chan command
	replies  atomic.Int64 // counts signs of life
	replicas atomic.Int64 // that were connected at the last write of a record
	listener *listener
	clock    lowerBound
	watched  entrySet // the single entries that the listener is to hear of
	// migrating is set once a key was found on another Cluster node, whose news
	// comes by gossip and may be dropped.
	migrating atomic.Bool

	mu     sync.Mutex
	asides map[string]*goredis.Client // by address
}

type command struct {
	cmd  *goredis.Cmd
	done chan struct{}
}

var errPrimaryChanged = errors.New("redis: the primary has changed")

// newLink starts connecting. A sender that is unanswered for patience drops the link.
func (s *session) newLink(addr string, patience time.Duration) *link {
	l := &link{
		scope: newScope(s.ctx), store: s.store, login: s.login, addr: addr,
		commands: make(chan command), asides: map[string]*goredis.Client{},
	}
	l.wires = newWires(l)
	l.listener = newListener(l, l.client(dialOnce(l.options(addr)), addr), func(m *goredis.Message) { s.deliver(l, m) })
	for range maxWires {
		l.running.Go(func() { l.send(patience) })
	}
	return l
}

func (l *link) options(addr string) goredis.Options {
	o := withLogin(l.store.server, l.login, addr)
	if l.store.topology == failoverDialer {
		o.Dialer = l.dialSamePrimary
	}
	if addr == l.addr {
		o.OnConnect = l.checkSameRun
	}
	return o
}

// checkSameRun refuses a connection to a server that has restarted, or taken over
// the address, while the link's other connections hang. Its lapse is yet to be reported.
func (l *link) checkSameRun(ctx context.Context, conn *goredis.Conn) error {
	if run := l.run.Load(); run != nil && *run != "" {
		info, err := conn.Info(ctx, "server").Result()
		if err != nil {
			return err
		}
		if infoField(info, "run_id") != *run {
			l.cancel(errPrimaryChanged)
			return errPrimaryChanged
		}
	}
	if lent := l.store.server.OnConnect; lent != nil {
		return lent(ctx, conn)
	}
	return nil
}

func (l *link) dialSamePrimary(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := l.store.server.Dialer(ctx, network, addr)
	if err == nil && conn.RemoteAddr().String() != addr {
		return nil, errors.Join(errPrimaryChanged, conn.Close())
	}
	return conn, err
}

// drop ends the link because of a client's error.
func (l *link) drop(err error) { l.cancel(l.store.explain(err)) }

// A route sends one command. The command is nil unless the server has replied.
type route func(ctx context.Context, args ...any) (*goredis.Cmd, error)

// do is the usual route. Commands that find every sender busy share a round trip.
func (l *link) do(ctx context.Context, args ...any) (*goredis.Cmd, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := command{goredis.NewCmd(l.ctx, args...), make(chan struct{})}
	select {
	case l.commands <- c:
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return l.follow(ctx, c.cmd)
}

// direct is a route that saves the switches to a sender and back, if a wire is free. The price
// is that connection if ctx ends first, so it is for requests that are seldom given up.
func (l *link) direct(ctx context.Context, args ...any) (*goredis.Cmd, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := l.wires.try()
	if w == nil {
		return l.do(ctx, args...)
	}
	cmd := goredis.NewCmd(w.ctx, args...)
	interrupt := func() { w.cancel(errClosed) }
	stop := context.AfterFunc(ctx, interrupt)
	err := w.client.Process(w.ctx, cmd)
	if !stop() {
		interrupt() // before put looks
		l.wires.put(w)
		return nil, ctx.Err()
	}
	l.judge(err)
	l.wires.put(w)
	return l.follow(ctx, cmd)
}

// follow returns a command's outcome, from another Cluster node if its key has moved there.
func (l *link) follow(ctx context.Context, cmd *goredis.Cmd) (*goredis.Cmd, error) {
	if cmd.Err() == nil {
		return cmd, nil
	}
	if target, migrated := goredis.IsAskError(cmd.Err()); migrated {
		return l.aside(ctx, target, cmd.Args())
	}
	return l.outcome(cmd)
}

// judge takes a command's error for a sign of life, or for the end of the link.
func (l *link) judge(err error) {
	if err != nil && breaksLink(err) {
		l.drop(err)
	} else {
		l.replies.Add(1)
	}
}

func (l *link) outcome(cmd *goredis.Cmd) (*goredis.Cmd, error) {
	err := cmd.Err()
	if err == nil {
		return cmd, nil
	}
	if _, replied := errors.AsType[goredis.Error](err); !replied {
		// The command may have run, so this must not pass for a refusal.
		return nil, fmt.Errorf("no reply: %s", cmp.Or(context.Cause(l.ctx), err).Error())
	}
	return cmd, l.store.explain(err)
}

// aside sends a command, and then those of after, on a connection that no other
// command waits for. Any addr but the link's is the node that the slot is moving to.
func (l *link) aside(ctx context.Context, addr string, args []any, after ...goredis.Cmder) (*goredis.Cmd, error) {
	client, err := l.asideClient(addr)
	if err != nil {
		return nil, err
	}
	defer l.running.Done()
	cmd := goredis.NewCmd(ctx, args...)
	cmds := append([]goredis.Cmder{cmd}, after...)
	if addr != l.addr {
		l.migrating.Store(true)
		cmds = slices.Insert(cmds, 0, goredis.Cmder(goredis.NewCmd(ctx, "asking")))
	}
	done := make(chan error, 1)
	l.running.Go(func() { done <- pipeline(ctx, client, cmds...) }) // go-redis heeds only a deadline
	select {
	case err = <-done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if cmd.Err() == nil && cmd.Val() == nil || addr != l.addr && cmds[0].Err() != nil {
		cmd.SetErr(err)
	}
	if target, migrated := goredis.IsAskError(cmd.Err()); migrated && addr == l.addr {
		return l.aside(ctx, target, args, after...)
	}
	return l.outcome(cmd)
}

// asideClient also keeps the link from closing until the caller calls l.running.Done.
func (l *link) asideClient(addr string) (*goredis.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, context.Cause(l.ctx)
	}
	if l.asides[addr] == nil {
		l.asides[addr] = l.client(l.options(addr), addr)
	}
	l.running.Add(1)
	return l.asides[addr], nil
}

func (l *link) close() {
	l.mu.Lock()
	l.cancel(errClosed)
	l.mu.Unlock()
	l.scope.close()
	l.wires.close()
}

func (l *link) send(patience time.Duration) {
	for {
		select {
		case <-l.ctx.Done():
			return
		case first := <-l.commands:
			w := l.wires.await()
			if w == nil {
				first.cmd.SetErr(errClosed)
				close(first.done)
				return
			}
			l.exchange(w.client, l.gather(first), patience)
			l.wires.put(w)
		}
	}
}

func (l *link) gather(first command) []command {
	batch := []command{first}
	for len(batch) < maxPipeline {
		select {
		case c := <-l.commands:
			batch = append(batch, c)
		default:
			return batch
		}
	}
	return batch
}

func (l *link) exchange(client *goredis.Client, batch []command, patience time.Duration) {
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	cmds := make([]goredis.Cmder, len(batch))
	for i, c := range batch {
		cmds[i] = c.cmd
	}
	failure := pipeline(ctx, client, cmds...)
	for _, c := range batch {
		if c.cmd.Err() == nil && c.cmd.Val() == nil { // never sent, as after a refused login
			c.cmd.SetErr(failure)
		}
		l.judge(c.cmd.Err())
		close(c.done)
	}
}
