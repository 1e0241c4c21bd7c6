package consul

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

// An agent is what /v1/agent/self tells. Consul may change DebugConfig in any release.
type agent struct {
	Config struct {
		Version, Datacenter string
		Server              bool
	}
	DebugConfig struct {
		DevMode                   *bool
		ConsulRaftElectionTimeout string
	}
}

func (s *session) Examine(ctx context.Context) []driver.Finding {
	var peers []string
	err := fetch(ctx, s, "/v1/status/peers", &peers)
	replication := driver.Quorum(len(peers))
	if err != nil {
		replication = driver.CheckReplication.Unread("the servers", err, "see that three or five vote")
	}

	var a agent
	err = fetch(ctx, s, "/v1/agent/self", &a)
	if errors.Is(err, driver.ErrDenied) { // whose advice is about other rights
		err = driver.ErrDenied
	}
	if err != nil {
		const fix = `give the token agent_prefix "" { policy = "read" }`
		return append(driver.AllUnread("the agent's settings", err, fix, driver.CheckRelease, driver.CheckDurability, driver.CheckElections), replication)
	}
	// An agent that is no server, or is in another datacenter, has settings that say nothing of the locks.
	if dc := s.store.loc.Params["dc"]; !a.Config.Server || dc != "" && dc != a.Config.Datacenter {
		var findings []driver.Finding
		for _, check := range []driver.Check{driver.CheckRelease, driver.CheckDurability, driver.CheckElections} {
			findings = append(findings, check.Unknown("this agent is not one of the servers that keep the locks", "run this with the address of one"))
		}
		return append(findings, replication)
	}
	return []driver.Finding{driver.NoKnownFault("Consul " + a.Config.Version), a.durability(), a.elections(s.ttl), replication}
}

func fetch[T any](ctx context.Context, s *session, path string, answer *T) error {
	return s.call(ctx, func(ctx context.Context, c *api.Client) error {
		_, err := c.Raw().Query(path, answer, new(api.QueryOptions).WithContext(ctx))
		return err
	})
}

func (a agent) durability() driver.Finding {
	switch dev := a.DebugConfig.DevMode; {
	case dev == nil:
		return driver.CheckDurability.Unknown("the server does not tell whether it runs with -dev", "see that it has a data_dir")
	case *dev:
		return driver.CheckDurability.Fail("the server runs with -dev, so a restart forgets grants and values", "run it with -server and a data_dir")
	}
	return driver.CheckDurability.OK("the server keeps its log on disk")
}

func (a agent) elections(ttl time.Duration) driver.Finding {
	const fix = "set performance.raft_multiplier = 1, or use a longer TTL"
	timeout, err := time.ParseDuration(a.DebugConfig.ConsulRaftElectionTimeout)
	if err != nil {
		return driver.CheckElections.Unknown("the server does not tell its election timeout", fix)
	}
	detail := fmt.Sprintf("an election takes %v to %v", timeout, 2*timeout)
	if 2*timeout > ttl/3 {
		return driver.CheckElections.Warn(fmt.Sprintf("%s, which can cost holds at a TTL of %v", detail, ttl), fix)
	}
	return driver.CheckElections.OK(detail)
}
