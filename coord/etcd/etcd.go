// Package etcd stores locks in etcd 3.4 or later. Importing it registers URLs
// of the form
//
//	etcd://user:password@host1:2379,host2:2379/root
//
// with the parameters tls, cacert, cert, key, leadingslash and socket.
//
// A mutex shares its lock with concurrency.Mutex and "etcdctl lock", and an
// election with concurrency.Election, when their prefix is "/root/name".
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

const (
	scheme      = "etcd"
	defaultPort = 2379
)

// Config says how to reach a cluster: either Endpoints, with the login and TLS
// that they need, or Client.
type Config struct {
	// Endpoints are members of one cluster, tried in order. Each is "host",
	// "host:port", or an http, https or unix URL; https turns TLS on for all.
	Endpoints []string
	// User and Password are the login, if the cluster asks for one.
	User, Password string
	// TLS, if set, secures the connection.
	TLS *tls.Config

	// Client is an existing client, which may be namespaced or in-process. It is
	// never closed. Its own settings decide how soon a failed member is left.
	Client *clientv3.Client

	// Root is the path under which all keys are kept.
	Root string
	// NoLeadingSlash makes keys start with "root/name/" instead of "/root/name/".
	NoLeadingSlash bool
}

// Open is [coord.Open] for what a URL cannot carry.
func Open(ctx context.Context, cfg Config, opts ...coord.Option) (*coord.Client, error) {
	store, err := newStore(cfg, driver.FixedTLS(cfg.TLS), driver.Accept{})
	if err != nil {
		return nil, err
	}
	c, err := engine.Open(ctx, store, opts...)
	return (*coord.Client)(c), err
}

// New is Open without the wait, as [coord.New] is.
func New(cfg Config, opts ...coord.Option) (*coord.Client, error) {
	store, err := newStore(cfg, driver.FixedTLS(cfg.TLS), driver.Accept{})
	if err != nil {
		return nil, err
	}
	c, err := engine.New(store, opts...)
	return (*coord.Client)(c), err
}

func init() {
	driver.Register(driver.Scheme{
		Name:        scheme,
		DefaultPort: defaultPort,
		Params:      append(slices.Clone(driver.TLSParams), "leadingslash", "socket"),
		Open:        openLocation,
	})
}

func openLocation(loc driver.Location) (driver.Store, error) {
	secure, err := loc.TLS()
	if err != nil {
		return nil, err
	}
	slash, err := loc.Flag("leadingslash", true)
	if err != nil {
		return nil, err
	}
	if socket := loc.Params["socket"]; socket != "" {
		loc.Hosts = []string{"unix://" + socket}
	}
	cfg := Config{Endpoints: loc.Hosts, User: loc.User, Password: loc.Password, Root: loc.Path, NoLeadingSlash: !slash}
	return newStore(cfg, secure, loc.Accept)
}

// A store is a checked Config. Connections belong to its sessions.
type store struct {
	cfg     Config
	keys    layout
	secure  driver.TLSSource
	accept  driver.Accept
	kinship driver.Kinship
	// first is the member that answered first, or one of its kin that answered later.
	first atomic.Pointer[member]
	// turn counts the members given up, so a new session skips a failed one too.
	turn     atomic.Uint64
	rotation driver.Rotation
}

func newStore(cfg Config, secure driver.TLSSource, accept driver.Accept) (driver.Store, error) {
	var err error
	if cfg.Root, err = driver.CleanRoot(cfg.Root); err != nil {
		return nil, fmt.Errorf("etcd: root: %w", err)
	}
	switch {
	case cfg.Client != nil && (len(cfg.Endpoints) > 0 || cfg.User+cfg.Password != "" || cfg.TLS != nil):
		return nil, fmt.Errorf("%w: etcd: Client brings its own endpoints, login and TLS", driver.ErrInvalid)
	case cfg.Client != nil:
		cfg.Endpoints = endpointsOf(cfg.Client)
	case cfg.User == "" && cfg.Password != "":
		return nil, fmt.Errorf("%w: etcd: a password needs a user name", driver.ErrInvalid)
	default:
		var https bool
		if cfg.Endpoints, https, err = cleanEndpoints(cfg.Endpoints); err != nil {
			return nil, err
		}
		if https && secure == nil {
			secure = driver.FixedTLS(&tls.Config{MinVersion: tls.VersionTLS12})
		}
	}
	return &store{cfg: cfg, secure: secure, accept: accept, keys: layout{root: cfg.Root, bare: cfg.NoLeadingSlash}}, nil
}

func cleanEndpoints(typed []string) (hosts []string, https bool, err error) {
	if len(typed) == 1 && strings.HasPrefix(typed[0], "unix://") {
		return typed, false, nil
	}
	for _, endpoint := range typed {
		host, secure := strings.CutPrefix(strings.ToLower(strings.TrimSpace(endpoint)), "https://")
		hosts = append(hosts, strings.TrimSuffix(strings.TrimPrefix(host, "http://"), "/"))
		https = https || secure
	}
	hosts, err = driver.CleanHosts(hosts, defaultPort)
	return hosts, https, err
}

// endpointsOf names the cluster behind c, for messages and to tell stores apart.
func endpointsOf(c *clientv3.Client) []string {
	if c.ActiveConnection() == nil {
		return []string{fmt.Sprintf("in-process-%p", c)}
	}
	if hosts, _, err := cleanEndpoints(c.Endpoints()); err == nil {
		return hosts
	}
	return c.Endpoints()
}

func (st *store) Location() driver.Location {
	return driver.Location{Scheme: scheme, Hosts: st.cfg.Endpoints, Path: st.cfg.Root, Accept: st.accept}
}

func (st *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	to := reporter{keys: st.keys, events: cfg.Events}
	var from source = borrowed{client: st.cfg.Client, to: to}
	if st.cfg.Client == nil {
		from = newDialer(st, cfg, to)
	} else if cfg.Credentials != nil {
		return nil, fmt.Errorf("%w: etcd: Client brings its own login; use Endpoints with WithCredentials", driver.ErrInvalid)
	}
	s := newSession(st, cfg, startLinker(from, cfg))
	err := s.begin(ctx, cfg.TTL)
	if err == nil {
		err = st.checkKinship(ctx, cfg, s)
	}
	if err != nil {
		_ = s.End(ctx) // if this fails, the lease expires by itself
		s.Close()
		return nil, err
	}
	return s, nil
}

func (*store) Close() {}
