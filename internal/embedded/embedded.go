// Package embedded runs a one-node etcd inside the calling process, silently.
// It is large, so only the command, the examples and tests may import it.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// Config says where a server keeps its data and listens.
type Config struct {
	Dir     string // made if missing; a later start finds the data there
	Listen  string // "ip:port"; by default a free port on 127.0.0.1
	NoFsync bool   // for data that is thrown away: a power cut can then lose tokens and locks
}

// A Server is a running etcd.
type Server struct {
	etcd  *embed.Etcd
	close func()
}

// Start returns once the server accepts writes. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.Dir == "" {
		return nil, errors.New("embedded etcd: no data folder given")
	}
	claim, err := claimDir(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("embedded etcd: %w", err)
	}
	etcd, err := embed.StartEtcd(cfg.etcd())
	if err != nil {
		_ = claim.Close()
		return nil, fmt.Errorf("embedded etcd: %w", err)
	}
	s := &Server{etcd: etcd, close: sync.OnceFunc(func() {
		etcd.Close()
		_ = claim.Close()
	})}
	select {
	case <-etcd.Server.ReadyNotify():
		return s, nil
	case <-s.Stopped():
		err = errors.New("it stopped while starting")
	case <-ctx.Done():
		err = ctx.Err()
		etcd.Server.Stop() // Close would wait for it to be ready
	}
	s.Close()
	return nil, fmt.Errorf("embedded etcd: %w", err)
}

// claimDir locks the data folder, because etcd itself waits for ever, in
// silence, on one that is in use.
func claimDir(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, fileutil.PrivateDirMode); err != nil {
		return nil, err
	}
	claim, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, fileutil.PrivateFileMode)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("another server is using the data folder %q", dir)
	}
	return claim, err
}

func (cfg Config) etcd() *embed.Config {
	if cfg.Listen == "" {
		cfg.Listen = "127.0.0.1:0"
	}
	c := embed.NewConfig()
	c.Dir, c.UnsafeNoFsync = cfg.Dir, cfg.NoFsync
	c.ListenClientUrls = []url.URL{{Scheme: "http", Host: cfg.Listen}}
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.ListenPeerUrls = nil // it has no peers
	c.EnableGRPCGateway = false
	c.TickMs, c.ElectionMs = 20, 100 // with no one to ask, an election only delays the start
	// Without compaction, every lock ever taken would count against the quota.
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, (5 * time.Minute).String()
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return c
}

// Addr returns the "host:port" that the server listens on.
func (s *Server) Addr() string { return s.etcd.Clients[0].Addr().String() }

// URL returns the server's URL for coord.Open.
func (s *Server) URL() string { return "etcd://" + s.Addr() }

// Stopped is closed when the server has stopped, by Close or by a failure.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops the server and keeps its data. It is idempotent.
func (s *Server) Close() { s.close() }
