package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/test/clientgo"
	"github.com/interlock/interlock/internal/test/faultproxy"
)

// A mishap ends a leader's term.
type mishap func(leader clientgo.Candidate, wire *faultproxy.Proxy)

func resign(leader clientgo.Candidate, _ *faultproxy.Proxy) { _ = leader.Stop() } // its error is reported at the end
func die(_ clientgo.Candidate, wire *faultproxy.Proxy)      { wire.Cut() }
func hang(_ clientgo.Candidate, wire *faultproxy.Proxy)     { wire.Blackhole(faultproxy.Both) }

func (r *rig) death(who contender) (string, error) {
	who.library = clientgo.Mortal(who.library)
	return r.succession("dies", die)(who)
}

// succession times the successor of a leader, in trials that run side by side with a Lease each.
func (r *rig) succession(name string, strike mishap) func(contender) (string, error) {
	return func(who contender) (string, error) {
		times := make([]time.Duration, r.trials)
		var overlaps atomic.Int64
		var trials errgroup.Group
		for i := range times {
			trials.Go(func() (err error) {
				var overlapped bool
				if times[i], overlapped, err = r.trial(who, fmt.Sprint(name, "-", i), strike); overlapped {
					overlaps.Add(1)
				}
				return err
			})
			time.Sleep(r.ttl / 100) // so that trials do not wait for each other
		}
		err := trials.Wait()
		slices.Sort(times)
		at := func(i int) time.Duration { return times[i].Round(100 * time.Microsecond) }
		return fmt.Sprintf("a successor after %v to %v, median %v; two leaders in %d of %d", at(0), at(r.trials-1), at(r.trials/2), overlaps.Load(), r.trials), err
	}
}

func (r *rig) trial(who contender, lease string, strike mishap) (took time.Duration, overlapped bool, err error) {
	addr := r.cluster.Nodes[0].Addr
	wire, err := faultproxy.New(addr)
	if err != nil {
		return 0, false, err
	}
	defer wire.Close()
	first := r.stand(who, wire.Addr(), "", lease, 0)
	defer func() {
		wire.Heal()
		err = errors.Join(err, first.Stop())
	}()
	term, err := r.elected(first.Terms)
	if err != nil {
		return 0, false, err
	}
	time.Sleep(rand.N(r.ttl / 5)) // so that the two pods' timers are out of step
	second := r.stand(who, addr, "", lease, 1)
	defer func() { err = errors.Join(err, second.Stop()) }()
	time.Sleep(r.ttl/3 + rand.N(r.ttl/3))
	if term.Err() != nil {
		return 0, false, errors.New("the leader lost its term before the trial; the machine is too busy")
	}

	struck := time.Now()
	strike(first, wire)
	next, err := r.elected(second.Terms)
	return next.Began.Sub(struck), term.Err() == nil, err
}
