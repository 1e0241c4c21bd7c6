package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/shard"
)

func ownShards(ctx context.Context, c *coord.Client, p part) error {
	return shard.New(c, p.Name, p.Count).Run(ctx, func(ctx context.Context, i int) error {
		say("start", int64(i))
		<-ctx.Done()
		say("stop", int64(i))
		return nil
	})
}

// A shardMap follows who runs each shard.
type shardMap struct {
	*stage
	part   part
	runs   map[int64][]event // starts and stops, by shard
	counts map[*process]int
}

func newShardMap(st *stage, name string, n int) *shardMap {
	return &shardMap{stage: st, part: part{Role: "shards", Name: name, Count: n}, runs: map[int64][]event{}, counts: map[*process]int{}}
}

// join starts so many members at once.
func (m *shardMap) join(n int) (members []*process, begun time.Time) {
	for range n {
		members = append(members, m.spawn(m.part))
	}
	begun = time.Now()
	for _, p := range members {
		p.begin()
	}
	return members, begun
}

// settle waits until so many members have even shares and have been still for a while. It
// returns how many shards started meanwhile, and when the last did.
func (m *shardMap) settle(members int, still time.Duration) (starts int, last time.Time) {
	for m.ctx.Err() == nil {
		e, came := m.next(still)
		if !came && m.even(members) {
			break
		}
		switch e.Word {
		case "start":
			m.counts[e.from]++
			starts, last = starts+1, slices.MaxFunc([]time.Time{last, e.At}, time.Time.Compare)
		case "stop":
			if m.counts[e.from]--; m.counts[e.from] == 0 {
				delete(m.counts, e.from)
			}
		default:
			continue
		}
		m.runs[e.Number] = append(m.runs[e.Number], e)
	}
	return starts, last
}

func (m *shardMap) even(members int) bool {
	shares, total := slices.Sorted(maps.Values(m.counts)), 0
	for _, share := range shares {
		total += share
	}
	return total == m.part.Count && len(shares) == members && shares[members-1]-shares[0] <= 1
}

// longestGap returns the longest time since a moment for which a shard had no owner, and fails if one had two.
func (m *shardMap) longestGap(since time.Time) (gap time.Duration) {
	for _, events := range m.runs {
		slices.SortStableFunc(events, func(a, b event) int { return a.At.Compare(b.At) })
		for i, e := range events[1:] {
			if before := events[i]; e.Word == before.Word {
				m.fail(errors.New("a shard had two owners"))
			} else if e.Word == "start" && before.At.After(since) {
				gap = max(gap, e.At.Sub(before.At))
			}
		}
	}
	return gap
}

func rebalance(st *stage) [][]string {
	const still = 300 * time.Millisecond
	m, n := newShardMap(st, "/rebalance", st.size(256)), st.size(10)
	members, _ := m.join(n)
	m.settle(n, 3*still)
	newcomer, begun := m.join(1)
	moved, settled := m.settle(n+1, still)

	restarted := time.Now()
	for _, p := range append(members, newcomer...) {
		p.stop()
		m.settle(n, still)
		m.join(1)
		m.settle(n+1, still)
	}
	return [][]string{
		row(fmt.Sprintf("%d shards, %d members become %d", m.part.Count, n, n+1), "%d move, in %s", moved, millis(settled.Sub(begun))),
		row("Rolling restart of those", "No shard is unowned for over %s", millis(m.longestGap(restarted))),
	}
}

func manyShards(st *stage) [][]string {
	m, n := newShardMap(st, "/many-shards", st.size(4096)), st.size(64)
	_, begun := m.join(n)
	_, settled := m.settle(n, 4*time.Second) // by which each hold has said since when it lasts
	m.longestGap(begun)
	before, beforeErr := st.cluster.Footprint()
	idle := sessionTTL / time.Duration(st.shrink)
	if _, stirred := st.next(idle); stirred {
		st.fail(errors.New("a shard moved for no reason"))
	}
	after, err := st.cluster.Footprint()
	st.ok(errors.Join(beforeErr, err))
	return [][]string{row(fmt.Sprintf("%d shards, %d members start at once", m.part.Count, n),
		"Settled in %s; %d writes in the next idle %v", millis(settled.Sub(begun)), after.Writes-before.Writes, idle)}
}

func lateClaim(st *stage) [][]string {
	clients, n := st.clients(2), st.size(1024)
	taken := n - max(n/42, 1)
	for range taken {
		_, h, err := shard.Claim(st.ctx, clients[0], "/claim", n)
		if !st.ok(err) {
			return nil
		}
		defer h.Release()
	}
	time.Sleep(2 * time.Second) // each hold writes once, to say since when it lasts
	begun := time.Now()
	_, h, err := shard.Claim(st.ctx, clients[1], "/claim", n)
	took := time.Since(begun)
	if st.ok(err) {
		st.ok(h.Release())
	}
	return [][]string{row(fmt.Sprintf("Claim, with %d of %d taken", taken, n), "%s", millis(took))}
}
