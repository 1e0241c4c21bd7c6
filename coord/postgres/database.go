package postgres

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// A wakeup is how a session learns of changes.
type wakeup int

const (
	byListeningIfDirect wakeup = iota
	byListening
	byPolling
)

type database struct {
	wakeup wakeup
	accept driver.Accept
	config *pgxpool.Config // nil if lent is set

	// From a connect string:
	reread     func() (*pgxpool.Config, error)
	rationed   bool   // it sets no size for the pool
	searchPath string // applied to find the tables, and not sent at login, which a pooler would refuse

	// From the user:
	borrowed *pgxpool.Pool
	lent     sqlstore.DB
	lentSize int

	location atomic.Pointer[driver.Location] // nil until a lent DB has told
	home     atomic.Pointer[home]
}

func (*database) Merges() bool { return true }

func (d *database) Location() driver.Location {
	if loc := d.location.Load(); loc != nil {
		return *loc
	}
	return driver.Location{Scheme: "postgres"}
}

// settleLocation names the search path too, since each schema has locks of its own.
func (d *database) settleLocation(conn *pgx.ConnConfig) {
	path := "/" + conn.Database
	if schemas := d.searchPath + conn.RuntimeParams["search_path"]; schemas != "" {
		path += "/" + schemas
	}
	d.location.CompareAndSwap(nil, &driver.Location{
		Scheme: "postgres", Hosts: hostsOf(conn), Path: strings.TrimSuffix(path, "/"), Database: true, Accept: d.accept,
	})
}

// waysIn lists what pgx tries in turn: each host, perhaps with TLS and without.
func waysIn(conn *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: conn.Host, Port: conn.Port, TLSConfig: conn.TLSConfig}}, conn.Fallbacks...)
}

func addressOf(way *pgconn.FallbackConfig) string {
	_, address := pgconn.NetworkAddress(way.Host, way.Port)
	return address
}

func hostsOf(conn *pgx.ConnConfig) (hosts []string) {
	for _, way := range waysIn(conn) {
		hosts = append(hosts, addressOf(way))
	}
	return slices.Compact(hosts)
}

// beforeConnect returns the hook of a link's own connections. It reads the certificates
// and the password file again, and starts with a host that earlier links did not start with.
func (d *database) beforeConnect(cfg sqlstore.LinkConfig) func(context.Context, *pgx.ConnConfig) error {
	return func(_ context.Context, conn *pgx.ConnConfig) error {
		hosts, ways := hostsOf(conn), waysIn(conn)
		if fresh, err := d.reread(); err == nil && slices.Equal(hostsOf(fresh.ConnConfig), hosts) {
			conn.Password, ways = fresh.ConnConfig.Password, waysIn(fresh.ConnConfig)
		}
		first := slices.IndexFunc(ways, func(way *pgconn.FallbackConfig) bool { return addressOf(way) == hosts[cfg.Serial%len(hosts)] })
		ways = slices.Concat(ways[first:], ways[:first])
		conn.Host, conn.Port, conn.TLSConfig, conn.Fallbacks = ways[0].Host, ways[0].Port, ways[0].TLSConfig, ways[1:]
		if cfg.Credentials != nil {
			askAtEachHost(conn, cfg.Credentials)
		}
		return nil
	}
}

// askAtEachHost has conn ask for a login once it has reached a host, under the name that it was given.
func askAtEachHost(conn *pgx.ConnConfig, ask driver.Credentials) {
	var names sync.Map // by IP address
	lookUp := conn.LookupFunc
	conn.LookupFunc = func(ctx context.Context, name string) ([]string, error) {
		addresses, err := lookUp(ctx, name)
		for _, address := range addresses {
			names.Store(address, name)
		}
		return addresses, err
	}
	conn.AfterNetConnect = func(ctx context.Context, config *pgconn.Config, socket net.Conn) (_ net.Conn, err error) {
		host := socket.RemoteAddr().String()
		if tcp, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
			if name, ok := names.Load(tcp.IP.String()); ok {
				host = net.JoinHostPort(name.(string), strconv.Itoa(tcp.Port))
			}
		}
		config.User, config.Password, err = ask(ctx, host)
		return socket, err
	}
}
