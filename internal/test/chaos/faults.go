package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A fault breaks something, lets time pass, and repairs it.
type fault struct {
	name   string
	inject func(*strike) error
}

// A strike is one use of a fault.
type strike struct {
	*conductor
	rand   *rand.Rand
	length time.Duration
	target string // for the history
}

func (s *strike) endure() { time.Sleep(s.length) }

func (s *strike) between(low, high time.Duration) time.Duration {
	return low + time.Duration(s.rand.Int64N(int64(high-low)))
}

var workerFaults = []fault{
	{"cut", onRoute(func(_ *strike, p *faultproxy.Proxy) { p.Cut() })},
	{"blackhole", onRoute(func(_ *strike, p *faultproxy.Proxy) { blackhole(p) })},
	{"lose requests", onRoute(func(_ *strike, p *faultproxy.Proxy) { p.Blackhole(faultproxy.ToServer) })},
	{"lose replies", onRoute(func(_ *strike, p *faultproxy.Proxy) { p.Blackhole(faultproxy.ToClient) })},
	{"delay", onRoute(func(s *strike, p *faultproxy.Proxy) { p.Delay(s.between(0, s.TTL/50), s.between(0, s.TTL/20)) })},
	{"drop replies", onSeat(dropReplies)},
	{"pause worker", onSeat(pauseWorker)},
	{"kill worker", onSeat(replaceWorker)},
	{"shut down worker", onSeat(shutDownWorker)},
}

func blackhole(p *faultproxy.Proxy) { p.Blackhole(faultproxy.Both) }

// serverFaults returns what a cluster can suffer. None outlasts its strike, so
// a majority is never lost for longer than that.
func (c *conductor) serverFaults() []fault {
	faults := []fault{{"restart all servers", restartAll}}
	if c.passwordFile != "" {
		faults = append(faults, fault{"rotate password", onSeat(rotatePassword)})
	}
	if c.cluster.CanCompact() {
		faults = append(faults, fault{"compact", onSeat(compactBehind)})
	}
	if len(c.cluster.Nodes) == 1 {
		return append(faults, fault{"pause server", onNode(true, pauseNode)})
	}
	faults = append(faults,
		fault{"kill leader", onNode(true, killNode)}, fault{"kill follower", onNode(false, killNode)},
		fault{"pause leader", onNode(true, pauseNode)}, fault{"pause follower", onNode(false, pauseNode)},
		fault{"rolling restart", rollingRestart})
	if c.cluster.CanIsolate() {
		faults = append(faults,
			fault{"partition leader", onNode(true, partition)}, fault{"partition follower", onNode(false, partition)})
	}
	return faults
}

// inflict deals faults from a shuffled deck until ctx ends, so that even a
// short run sees many kinds. Half of them outlast a session.
func (c *conductor) inflict(ctx context.Context, deck []fault, stream uint64, gap time.Duration) error {
	if c.only != "" {
		deck = slices.DeleteFunc(slices.Clone(deck), func(f fault) bool { return f.name != c.only })
	}
	random := rand.New(rand.NewPCG(c.Seed, stream))
	for len(deck) > 0 {
		for _, i := range random.Perm(len(deck)) {
			s := &strike{conductor: c, rand: random}
			if !sleep(ctx, s.between(gap/2, gap*3/2)) {
				return nil
			}
			if s.length = s.between(c.TTL/20, c.TTL); random.IntN(2) == 0 {
				s.length = s.between(c.TTL, 2*c.TTL)
			}
			if c.only != "" {
				s.length = 2 * c.TTL
			}
			called := now()
			err := deck[i].inject(s)
			c.journal.add(op{Kind: kindFault, Name: deck[i].name, Detail: s.target, Call: called, Return: now()})
			if err != nil {
				return fmt.Errorf("%s: %w", deck[i].name, err)
			}
		}
	}
	return nil
}

func onSeat(inject func(*strike, *seat) error) func(*strike) error {
	return func(s *strike) error {
		s.seatsMu.Lock()
		defer s.seatsMu.Unlock()
		victim := s.seats[s.rand.IntN(len(s.seats))]
		s.target += victim.String()
		defer victim.route.Each((*faultproxy.Proxy).Heal)
		return inject(s, victim)
	}
}

func onRoute(spoil func(*strike, *faultproxy.Proxy)) func(*strike) error {
	return onSeat(func(s *strike, victim *seat) error {
		victim.route.Each(func(p *faultproxy.Proxy) { spoil(s, p) })
		s.endure()
		if s.rand.IntN(3) == 0 {
			victim.route.Each((*faultproxy.Proxy).Sever) // what was held is lost, not late
		}
		return nil
	})
}

func dropReplies(s *strike, victim *seat) error {
	const gap = 200 * time.Millisecond
	for range s.length/gap + 1 {
		victim.route.Each(func(p *faultproxy.Proxy) { p.DropReply(1 + s.rand.IntN(10)) })
		time.Sleep(gap)
	}
	return nil
}

// pauseWorker ignores errors: a worker that has crashed is reported when its seat is emptied.
func pauseWorker(s *strike, victim *seat) error {
	s.register.awaitRead(victim.number, s.TTL/2) // so that it wakes up to a stale write
	_ = victim.process.Pause()
	s.endure()
	_ = victim.process.Resume()
	return nil
}

func replaceWorker(s *strike, victim *seat) error {
	s.killWorker(victim)
	time.Sleep(s.length / 4)
	return s.startWorker(victim)
}

// shutDownWorker leaves a worker that cannot reach the store, and so has no client yet, to be killed.
func shutDownWorker(s *strike, victim *seat) error {
	_, _ = fmt.Fprintln(victim.stdin, shutDownOrder) // a crash is reported when the seat is emptied
	select {
	case <-victim.process.Done():
	case <-time.After(2 * s.TTL):
	}
	return replaceWorker(s, victim)
}

// rotatePassword has the workers learn of a new password late, and ends one's connections meanwhile.
func rotatePassword(s *strike, victim *seat) error {
	return s.changePassword(func() {
		victim.route.Each((*faultproxy.Proxy).Sever)
		time.Sleep(s.length / 2)
	})
}

func (c *conductor) changePassword(meanwhile func()) error {
	password, draft := fmt.Sprint("password", now()), c.passwordFile+".new"
	if err := errors.Join(c.Store.setPassword(c.cluster, loginUser, password), os.WriteFile(draft, []byte(password), 0o600)); err != nil {
		return err
	}
	meanwhile()
	return os.Rename(draft, c.passwordFile)
}

// compactBehind discards the events that a worker has yet to hear of.
func compactBehind(s *strike, victim *seat) error {
	victim.route.Each((*faultproxy.Proxy).Cut)
	time.Sleep(s.length / 4)
	return s.cluster.Compact()
}

func onNode(leader bool, inject func(*strike, *testserver.Node) error) func(*strike) error {
	return func(s *strike) error {
		node, err := s.cluster.Leader()
		if err != nil {
			return err
		}
		if nodes := s.cluster.Nodes; !leader {
			node = nodes[(node.Index+1+s.rand.IntN(len(nodes)-1))%len(nodes)]
		}
		s.target = node.String()
		if err := inject(s, node); err != nil {
			return err
		}
		return s.cluster.AwaitReady()
	}
}

func killNode(s *strike, node *testserver.Node) error {
	node.Kill()
	s.endure()
	return node.Start()
}

func pauseNode(s *strike, node *testserver.Node) error {
	if err := node.Pause(); err != nil {
		return err
	}
	s.endure()
	return node.Resume()
}

// partition leaves one node and one worker on one side, and the rest on the other.
func partition(s *strike, minority *testserver.Node) error {
	s.target += " with "
	return onSeat(func(s *strike, stranded *seat) error {
		for _, seat := range s.seats {
			defer seat.route.Each((*faultproxy.Proxy).Heal)
			for i, proxy := range seat.route {
				if (seat == stranded) != (i == minority.Index) {
					proxy.Cut()
				}
			}
		}
		time.Sleep(s.TTL / 4) // so that the split finds the stranded worker connected, and holding
		defer minority.Rejoin()
		err := minority.Isolate()
		time.Sleep(s.length + s.TTL/2)
		return err
	})(s)
}

func rollingRestart(s *strike) error {
	for _, node := range s.cluster.Nodes {
		if err := errors.Join(node.Restart(), s.cluster.AwaitReady()); err != nil {
			return err
		}
	}
	return nil
}

func restartAll(s *strike) error {
	for _, node := range s.cluster.Nodes {
		node.Kill()
	}
	time.Sleep(s.length / 2)
	for _, node := range s.cluster.Nodes {
		if err := node.Start(); err != nil {
			return err
		}
	}
	return s.cluster.AwaitReady()
}
