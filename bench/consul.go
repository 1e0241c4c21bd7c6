package main

import (
	"context"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"

	_ "github.com/interlock/interlock/coord/consul"
	"github.com/interlock/interlock/internal/testserver/consulserver"
)

var consul = store{
	name: "consul", family: "consul",
	launcher: consulserver.Config{},
	protocol: countHTTP,
	others:   []contender{{name: "api.Lock", role: peer, runs: mutexOnly, prepare: inProcess(connectConsul)}},
}

// connectConsul gives each worker a session that outlasts the trial, which
// spares api.Lock from making and destroying one for each turn.
func connectConsul(_ context.Context, t trial) (client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: 2 * t.size}
	c, err := api.NewClient(&api.Config{Scheme: "http", Address: t.addr, HttpClient: &http.Client{Transport: transport}})
	if err != nil {
		return nil, err
	}
	var sessions closers
	return peerClient{
		newLocker: func(ctx context.Context, name string) (locker, error) {
			entry := &api.SessionEntry{TTL: (t.length + trialTimeout).String()}
			session, _, err := c.Session().CreateNoChecks(entry, new(api.WriteOptions).WithContext(ctx))
			if err != nil {
				return nil, err
			}
			sessions.add(func() { _, _ = c.Session().Destroy(session, nil) })
			l, err := c.LockOpts(&api.LockOptions{Key: strings.TrimPrefix(name, "/"), Session: session})
			return func(ctx context.Context, _ bool) (func() error, error) {
				held, err := l.Lock(ctx.Done())
				if err == nil && held == nil {
					err = ctx.Err()
				}
				return l.Unlock, err
			}, err
		},
		hangUp: func() {
			sessions.close()
			transport.CloseIdleConnections()
		},
	}, nil
}
