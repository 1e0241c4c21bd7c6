package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	senders     = 8  // connections that carry commands, each opened when needed
	maxPipeline = 64 // commands in one round trip
)

// A link is a session's connections to one primary. They fail together and
// never reconnect, so no event can be missed while the link lasts.
type link struct {
	*scope
	store    *store
	addr     string
	commands chan command
	replies  atomic.Int64 // counts signs of life
	listener *listener
}

type command struct {
	cmd  *goredis.Cmd
	done chan struct{}
}

var errPrimaryChanged = errors.New("redis: the primary has changed")

// newLink starts connecting. A sender that is unanswered for patience drops the link.
func newLink(ctx context.Context, s *store, addr string, patience time.Duration, deliver func(*goredis.Message)) *link {
	l := &link{scope: newScope(ctx), store: s, addr: addr, commands: make(chan command)}
	server := s.server
	if s.topology == failoverDialer {
		server.Dialer = l.dialSamePrimary
	}
	l.listener = newListener(l, l.client(dialOnce(server), addr), deliver)
	client := l.client(server, addr)
	for range senders {
		l.running.Go(func() { l.send(client, patience) })
	}
	return l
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

// do sends one command. Commands that find every sender busy share a round trip.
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
	err := c.cmd.Err()
	if _, replied := errors.AsType[goredis.Error](err); err != nil && !replied {
		// The command may have run, so this must not pass for a refusal.
		return nil, fmt.Errorf("no reply: %s", context.Cause(l.ctx).Error())
	}
	if err != nil {
		return c.cmd, l.store.explain(err)
	}
	return c.cmd, nil
}

func (l *link) send(client *goredis.Client, patience time.Duration) {
	for {
		select {
		case <-l.ctx.Done():
			return
		case first := <-l.commands:
			l.exchange(client, l.gather(first), patience)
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
		if err := c.cmd.Err(); breaksLink(err) {
			l.drop(err)
		} else {
			l.replies.Add(1)
		}
		close(c.done)
	}
}
