package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

var (
	errRemovedAtOnce = errors.New("the new entry was removed before it could be listed")
	errMisfit        = errors.New("the server's answer does not fit the request")
)

// A claim is one caller's request for an entry.
type claim struct {
	driver.Claim
	topic driver.Topic
	key   Key
	// abandoned is set before the epoch rises. So a request either leaves the
	// claim out, or has an epoch that the caller's fence shuts out.
	abandoned atomic.Bool

	token int64   // of the new entry
	rows  listing // what the server listed with it
}

func (s *session) Enqueue(ctx context.Context, t driver.Topic, request driver.Claim) (_ driver.Entry, _ []driver.Entry, err error) {
	c := &claim{Claim: request, topic: t, key: KeyOf(t)}
	if c.Data = notNil(c.Data); s.poller != nil {
		c.Range = driver.Range{}
	}
	if s.claims != nil {
		err = s.claims.Do(ctx, batch.Write[*claim]{Bytes: len(c.Data), Op: c})
	} else {
		err = s.untilCurrent(ctx, func(epoch, lapse int64) error { return s.claimOne(ctx, c, epoch, lapse) })
	}
	if err != nil {
		if c.abandoned.Store(true); !driver.IsDefinite(err) {
			s.epoch.Add(1)
		}
		return driver.Entry{}, nil, err
	}
	own := driver.Entry{ID: c.ID, Token: c.token, Data: c.Data}
	if c.WantList {
		return own, s.handOver(t, c.rows), nil
	}
	s.poller.listed(t, map[string]version{c.ID: {token: c.token}})
	return own, nil, nil
}

// untilCurrent repeats claims that the server refuses for an old epoch or for a lapse that is news.
func (s *session) untilCurrent(ctx context.Context, try func(epoch, lapse int64) error) error {
	for {
		epoch := s.epoch.Load()
		switch err := try(epoch, s.store.witness.lapsedAt.Load()); {
		case errors.Is(err, errFenced) && epoch < s.epoch.Load():
		case errors.Is(err, errUnknownLapse):
			if err := s.beatVia(ctx, s.currentLine().do, false); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (s *session) claimOne(ctx context.Context, c *claim, epoch, lapse int64) error {
	var rows listing
	args := []any{c.key[:], c.ID, c.WantList, []byte(c.topic.Name), c.Data, s.id, epoch, lapse}
	if _, err := s.do(ctx, Call{Routine: Claim, Args: args, Row: rows.add}); err != nil {
		return err
	}
	if c.token, c.rows = rows.versions[c.ID].token, rows; c.token == 0 {
		return errRemovedAtOnce
	}
	return nil
}

// sendClaims makes the claims in one transaction.
func (s *session) sendClaims(ctx context.Context, claims []*claim) error {
	// Transactions that lock their stripes in one order cannot deadlock.
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(a.key.Stripe(), b.key.Stripe()) })
	return s.untilCurrent(ctx, func(epoch, lapse int64) error {
		if claims = slices.DeleteFunc(claims, func(c *claim) bool { return c.abandoned.Load() }); len(claims) == 0 {
			return nil
		}
		return s.claimAll(ctx, claims, epoch, lapse)
	})
}

func (s *session) claimAll(ctx context.Context, claims []*claim, epoch, lapse int64) error {
	var (
		keys, names, data [][]byte
		ids               []string
		afters, limits    []int64
	)
	for _, c := range claims {
		var limit int64
		if c.WantList {
			limit = limitOf(c.Range)
		}
		keys, names, data = append(keys, c.key[:]), append(names, []byte(c.topic.Name)), append(data, c.Data)
		ids, afters, limits = append(ids, c.ID), append(afters, c.Range.After), append(limits, limit)
	}
	var drawn []int64
	var alone []bool
	var listed struct { // an element for each entry
		claims            []int32
		ids               []string
		tokens, revisions []int64
		data              [][]byte
	}
	_, err := s.do(ctx, Call{
		Routine: ClaimAll, Args: []any{s.id, epoch, lapse, keys, ids, names, data, afters, limits},
		Row: func(row Row) error {
			return row.Scan(&drawn, &alone, &listed.claims, &listed.ids, &listed.tokens, &listed.revisions, &listed.data)
		},
	})
	if err != nil {
		return err
	}
	if len(drawn) != len(claims) || len(alone) != len(claims) {
		return fmt.Errorf("%w: %d claims drew %d tokens", errMisfit, len(claims), len(drawn))
	}
	for i, c := range claims {
		if c.token = drawn[i]; alone[i] && c.token > c.Range.After {
			c.rows.put(driver.Entry{ID: c.ID, Token: c.token, Data: c.Data}, 0)
		}
	}
	for i, n := range listed.claims {
		claims[n].rows.put(driver.Entry{ID: listed.ids[i], Token: listed.tokens[i], Data: listed.data[i]}, listed.revisions[i])
	}
	return nil
}
