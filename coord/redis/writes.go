package redis

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// Claims and removals that are made at about the same time share one call of the
// script, and so its checks, its messages and any listing that they have in common.
var writeLimits = batch.Limits{InFlight: maxWires / 2, Writes: 64, Bytes: 512 << 10}

// write is run on the direct route. The engine gives up a write only after a long silence, or with its session.
func (s *session) write(ctx context.Context, operation string, args ...any) ([]string, error) {
	l, err := s.link(ctx)
	if err != nil {
		return nil, err
	}
	return s.eval(ctx, l, l.direct, []any{s.store.layout.locksKey()}, operation, args)
}

// A claim is one caller's part of an enqueue.
type claim struct {
	ctx  context.Context
	name string // escaped
	driver.Claim

	// Set by the sender.
	token   int64
	listing []driver.Entry
	err     error
}

func (s *session) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	op := &claim{ctx: ctx, name: escape(t.Name), Claim: c}
	if err := s.claims.Do(ctx, batch.Write[*claim]{Bytes: len(op.name) + len(c.Data), Op: op}); err != nil {
		return driver.Entry{}, nil, err
	}
	if op.err != nil {
		return driver.Entry{}, nil, op.err
	}
	return driver.Entry{ID: c.ID, Token: op.token, Data: append([]byte{}, c.Data...)}, op.listing, nil
}

func (s *session) sendClaims(ctx context.Context, group []*claim) error {
	sent := make([]*claim, 0, len(group))
	args := make([]any, 1, 4+3*len(group))
	var pages []page
	for _, c := range group {
		if c.err = c.ctx.Err(); c.err != nil { // its caller may have cleaned up after it already
			continue
		}
		sent, args = append(sent, c), append(args, c.name, c.ID, c.Data)
		if p := (page{c.name, c.Range}); c.WantList && !slices.Contains(pages, p) {
			pages = append(pages, p)
		}
	}
	if len(sent) == 0 {
		return nil
	}
	args[0] = len(sent)
	for _, p := range pages {
		args = p.appendTo(args)
	}
	reply, err := s.write(ctx, "enqueue", args...)
	if err != nil || len(reply) == 0 {
		return cmp.Or(err, errMalformed)
	}
	first := micros(reply[0])
	for i, c := range sent {
		c.token = first + int64(i)
	}
	s.store.witness.sawToken(sent[len(sent)-1].token)
	return shareListings(sent, pages, reply[1:])
}

// shareListings gives each claim the listing that it asked for. In members, each page's ends with "".
func shareListings(claims []*claim, pages []page, members []string) error {
	for _, p := range pages {
		end := slices.Index(members, "")
		if end < 0 {
			return errMalformed
		}
		listing, err := parseEntries(members[:end])
		if members = members[end+1:]; err != nil {
			err = errors.New(err.Error()) // not permanent, since the entries were written
		}
		for _, c := range claims {
			if c.WantList && p == (page{c.name, c.Range}) {
				c.listing, c.err = slices.Clone(listing), err
			}
		}
	}
	return nil
}

// A removal is one caller's part of a remove.
type removal struct {
	name  string // escaped
	entry driver.Entry
	gone  bool // set by the sender
}

func (s *session) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	op := &removal{name: escape(t.Name), entry: e}
	err := s.removals.Do(ctx, batch.Write[*removal]{Bytes: len(op.name), Op: op})
	if err == nil && op.gone {
		return driver.ErrGone
	}
	return err
}

func (s *session) sendRemovals(ctx context.Context, group []*removal) error {
	args := make([]any, 0, 3*len(group))
	for _, r := range group {
		args = append(args, r.name, r.entry.ID, digits(r.entry.Token))
	}
	gone, err := s.write(ctx, "remove", args...)
	for i, r := range group {
		r.gone = slices.Contains(gone, strconv.Itoa(i))
	}
	return err
}
