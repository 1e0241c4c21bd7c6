package redis_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/mutex"
)

func deploy(t *testing.T, cfg redisserver.Config) *redisserver.Deployment {
	testserver.Slow(t)
	t.Parallel()
	d, err := cfg.Deploy()
	testserver.Check(t, err)
	t.Cleanup(d.Close)
	return d
}

func stranded(t *testing.T, d *redisserver.Deployment) *coord.Hold {
	return expect.Stranded(t, func(addrs ...string) string { return d.URL("", addrs...) }, "x", d.Addrs()...)
}

func increment(n int) (int, error) { return n + 1, nil }

func TestARestartStartsAGracePeriod(t *testing.T) {
	d := deploy(t, redisserver.Config{Stock: true})
	h := stranded(t, d)
	expect.OK(t, d.Nodes[0].Restart())
	b := expect.Client(t, d.URL(""))
	expect.InGrace(t, b, "just started")
	expect.ToldFirst(t, h, b, "x")
}

func TestTheGracePeriodCoversTheLongestKnownTTL(t *testing.T) {
	c, _ := standalone(t, redisserver.Config{})
	expect.Client(t, c.URL(""), coord.WithSessionTTL(10*time.Minute))
	expect.OK(t, c.Nodes[0].Restart())
	err := expect.Client(t, "redis://"+c.Nodes[0].Addr).Ping(expect.Context(t))
	if err == nil || !regexp.MustCompile(`another (10m0|9m5\d)`).MatchString(err.Error()) {
		t.Fatalf("got %v, want a grace period of ten minutes", err)
	}
}

func TestAnEvictionStartsAGracePeriod(t *testing.T) {
	d := deploy(t, redisserver.Config{Stock: true, Settings: []string{"maxmemory 8mb", "maxmemory-policy allkeys-lru"}})
	h, do := stranded(t, d), adminOf(t, d.Cluster, 0, "")
	page := 0
	expect.Until(t, "the locks are evicted", func() bool {
		page++
		do("set", page, strings.Repeat("x", 1<<18))
		return do("exists", locksKey).Val() == int64(0)
	})
	b := expect.Client(t, d.URL(""))
	expect.InGrace(t, b, "evicted")
	expect.ToldFirst(t, h, b, "x")
}

func TestAClockStepStartsAGracePeriod(t *testing.T) {
	expect.SurvivesClockStep(t, deploy(t, redisserver.Config{Stock: true, Clock: true}).Cluster)
}

func TestTokensRiseAfterARestartWithTheClockSetBack(t *testing.T) {
	d := deploy(t, redisserver.Config{Volatile: true, Clock: true})
	a := expect.Client(t, d.URL(""))
	h := expect.Lock(t, a, "x")
	expect.OK(t, d.Clock.Step(-time.Hour))
	expect.OK(t, d.Nodes[0].Restart())
	expect.Lost(t, toldWithin, h)
	expect.Succeeds(t, h, expect.Lock(t, a, "x"))
}

func TestValuesNeedAServerThatKeepsThem(t *testing.T) {
	c, do := standalone(t, redisserver.Config{Volatile: true})
	ctx, url := expect.Context(t), "redis://"+c.Nodes[0].Addr+"?accept=two-holders"
	client := expect.Client(t, url)
	value := coord.NewValue[int](client, "v")
	_, err := value.Update(ctx, increment)
	expect.Says(t, err, coord.ErrUnsafe, "appendonly yes", "accept=data-loss")
	err = mutex.NewGuarded[int](client, "g").Update(ctx, func(_ context.Context, n *int) error { *n++; return nil })
	expect.Is(t, err, coord.ErrUnsafe)
	expect.Is(t, countdown.New(client, "latch", 2).CountDown(ctx), coord.ErrUnsafe)

	_, err = coord.NewValue[int](expect.Client(t, url+",data-loss"), "v").Update(ctx, increment)
	expect.OK(t, err)
	if n, err := value.Load(ctx); n != 1 || err != nil {
		t.Fatalf("Load gave %d, %v", n, err)
	}
	expect.OK(t, value.Delete(ctx))

	do("config", "set", "appendonly", "yes")
	for setting, want := range map[[2]string]error{{"allkeys-lru", "1gb"}: coord.ErrUnsafe, {"allkeys-lru", "0"}: nil, {"volatile-lru", "1gb"}: nil} {
		do("config", "set", "maxmemory-policy", setting[0], "maxmemory", setting[1])
		_, err = value.Update(ctx, increment)
		expect.Is(t, err, want)
	}
}

func TestADemotedServerAnswersNothing(t *testing.T) {
	primary := testserver.Require(t, redisserver.Config{})
	c, do := standalone(t, redisserver.Config{})
	client := expect.Client(t, c.URL(""))
	host, port, _ := strings.Cut(primary.Nodes[0].Addr, ":")
	do("replicaof", host, port)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := coord.NewValue[int](client, "v").Load(ctx)
	expect.Is(t, err, coord.ErrUnavailable)
}

func group(t *testing.T) *redisserver.Deployment {
	return deploy(t, redisserver.Config{Topology: redisserver.Sentinel, Safe: true, Partitions: true})
}

func TestAValueWaitsForTheReplica(t *testing.T) {
	d := group(t)
	ctx := expect.Context(t)
	for node := range 2 {
		adminOf(t, d.Cluster, node, "")("acl", "setuser", "old", "on", ">"+password, "~*", "&*", "+@all", "-wait")
	}
	old := coord.NewValue[int](expect.Client(t, strings.Replace(d.URL(""), "//", "//old:"+password+"@", 1)), "v")
	_, err := old.Update(ctx, increment)
	expect.Says(t, err, coord.ErrDenied, "+wait")

	value := coord.NewValue[int](expect.Client(t, d.URL("")), "v")
	_, err = value.Update(ctx, increment)
	expect.OK(t, err)
	d.Lag()
	brief, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, err = value.Update(brief, increment)
	expect.Is(t, err, coord.ErrUnknown)
	d.Nodes[0].Kill()
	if n, err := value.Load(ctx); n != 1 || err != nil {
		t.Fatalf("after the failover Load gave %d, %v", n, err)
	}
}

// The old primary stays up and writable, and its replica never hears of the grant.
func TestACutOffPrimaryKeepsNoHolder(t *testing.T) {
	for name, reachesSentinels := range map[string]bool{"listed Sentinels": true, "discovered Sentinels": false} {
		t.Run(name, func(t *testing.T) {
			d := group(t)
			d.Lag()
			route, err := testserver.NewRoute(d.Addrs()[2:]...)
			expect.OK(t, err)
			t.Cleanup(route.Close)
			h := expect.Lock(t, expect.Client(t, d.URL("", route.Addrs()...)), "x")
			if !reachesSentinels {
				route.Each(func(p *faultproxy.Proxy) { p.Blackhole(faultproxy.Both) })
			}
			expect.OK(t, d.Nodes[0].Isolate())
			for sentinel := 2; sentinel < len(d.Nodes); sentinel++ { // while most name the old primary, it rightly grants
				do := adminOf(t, d.Cluster, sentinel, "")
				expect.Until(t, "the replica is promoted", func() bool {
					return strings.Join(do.strings("sentinel", "get-master-addr-by-name", redisserver.Master), ":") == d.Nodes[1].Addr
				})
			}
			lastOldToken := time.Now().Add(12 * time.Second).UnixMicro() // by its clock, when its last holder is told
			b := expect.Client(t, d.URL(""))
			early := expect.Queue(t, b, "y")
			expect.ToldFirst(t, h, b, "x")
			next := early()
			expect.OK(t, next.Release())
			if next.Token() <= lastOldToken {
				t.Errorf("the new primary gave the token %d, and the old one could give %d", next.Token(), lastOldToken)
			}
		})
	}
}

func TestHoldsOutlastAReplicaAndASentinel(t *testing.T) {
	d := group(t)
	const ttl = 5 * time.Second
	a := expect.Client(t, d.URL("", d.Addrs()[2]), coord.WithSessionTTL(ttl)) // it finds the other Sentinels
	h := expect.Lock(t, a, "x")
	d.Nodes[1].Kill()
	d.Nodes[2].Kill()
	expect.Kept(t, ttl, h)
	_, err := coord.NewValue[int](a, "v").Update(expect.Context(t), increment)
	expect.OK(t, err)

	d.Nodes[3].Kill()
	expect.Lost(t, ttl, h)
	_, err = coord.Open(expect.Context(t), d.URL(""))
	expect.Says(t, err, coord.ErrUnavailable, "no majority of the 3 Sentinels")
}

func TestHoldsOutlastAResetOfTheSentinelsEpochs(t *testing.T) {
	d := group(t)
	adminOf(t, d.Cluster, 2, "")("sentinel", "failover", redisserver.Master)
	a := expect.Client(t, d.URL(""), coord.WithSessionTTL(6*time.Second))
	expect.Until(t, "the replica leads", func() bool {
		leader, err := d.Leader()
		return err == nil && leader.Index == 1
	})
	expect.OK(t, d.AwaitGroup())
	h := expect.Lock(t, a, "x")
	host, port, _ := strings.Cut(d.Nodes[1].Addr, ":")
	for node := 2; node < 5; node++ {
		do := adminOf(t, d.Cluster, node, "")
		do("sentinel", "remove", redisserver.Master)
		do("sentinel", "monitor", redisserver.Master, host, port, 2)
	}
	adminOf(t, d.Cluster, 1, "")("client", "kill", "type", "pubsub")
	expect.Kept(t, 6*time.Second, h)
}
