// Package redis keeps locks in Redis: one server, a Sentinel group or a Cluster.
//
// Importing it registers the schemes redis and rediss (TLS) with [coord.Open]:
//
//	redis://user:password@host:6379/0?prefix=shop
//	redis://sentinel1:26379,sentinel2:26379/0?master=mymaster
//	redis://node1:6379,node2:6379?cluster=true
//
// Redis may lose acknowledged writes in a failover, restart or eviction. A lock
// can then be granted twice until its first holder is told, so check fencing
// tokens. See docs/stores/redis.md.
package redis

import (
	"context"
	"crypto/tls"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

// Config describes a deployment. Set either URL or Client.
type Config struct {
	// URL is a redis:// or rediss:// URL.
	URL string
	// TLS, if set, secures the connections to URL, in place of its TLS parameters.
	TLS *tls.Config

	// Client is an existing single-server, failover or cluster client. It lends
	// its addresses, dialer, login and database and is never closed. Locks use
	// connections of their own, so that a busy pool cannot delay a renewal and
	// a hidden retry cannot apply a write twice.
	Client goredis.UniversalClient

	// Prefix, if set, starts every key, in place of the URL's prefix parameter.
	Prefix string
}

// Open connects to the deployment that cfg describes.
func Open(ctx context.Context, cfg Config, opts ...coord.Option) (*coord.Client, error) {
	store, err := cfg.store()
	if err != nil {
		return nil, err
	}
	c, err := engine.Open(ctx, store, opts...)
	return (*coord.Client)(c), err
}

func init() {
	params := append([]string{"prefix", "master", "sentinel_user", "sentinel_password", "cluster"}, driver.TLSParams...)
	for _, name := range []string{"redis", "rediss"} {
		driver.Register(driver.Scheme{
			Name: name, DefaultPort: 6379, Params: params,
			Open: func(loc driver.Location) (driver.Store, error) { return Config{}.storeAt(loc) },
		})
	}
}
