package zookeeper

import (
	"math/rand/v2"
	"testing"
	"time"
)

// The model is a follower that tells the leader, at each ping, whether the
// session was active since the ping before.
func TestRenewalNeverOutrunsTheLeader(t *testing.T) {
	const ttl = 8 * time.Second
	rng := rand.New(rand.NewPCG(1, 2))
	upTo := func(d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) + 1 }
	for range 2000 {
		var ps probes
		halfTick, longestGap := upTo(ttl/4), upTo(ttl/2)
		greeted := time.Unix(0, 0)
		now, extended, ping, active := greeted, greeted, greeted.Add(upTo(halfTick)), false
		for range 30 {
			sent := now.Add(upTo(longestGap))
			received := sent.Add(upTo(longestGap / 4))
			now = received.Add(upTo(longestGap / 4))
			if ping.Before(received) && active {
				extended = ping
			}
			if late := received.Sub(ping); late > 0 {
				ping = received.Add(halfTick - late%halfTick)
			}
			active = true
			if since := ps.confirm(probe{sent, now}, greeted, ttl); since.After(extended) {
				t.Fatalf("half tick %v: counted from %v after the leader last heard", halfTick, since.Sub(extended))
			}
		}
	}
}

func TestSteadyRenewalsLagByAQuarter(t *testing.T) {
	const ttl = 10 * time.Second
	var ps probes
	greeted := time.Unix(0, 0)
	for i := range 100 {
		sent := greeted.Add(time.Duration(i+1) * ttl / 10)
		lag := sent.Sub(ps.confirm(probe{sent, sent.Add(time.Millisecond)}, greeted, ttl))
		if i > 2 && lag != ttl/4 || len(ps) > 4 {
			t.Fatalf("renewal %d lags by %v and keeps %d probes", i, lag, len(ps))
		}
	}
}
