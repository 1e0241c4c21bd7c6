package main

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	_ "github.com/interlock/interlock/coord/consul"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
)

var consul = store{
	name:     "consul",
	launcher: consulserver.Config{},
	protocol: countHTTP,
	others:   []contender{{name: "api.Lock", role: peer, runs: mutexOnly, prepare: inProcess(connectConsul)}},
}

// consulOvertime ends waits that outlast their round. api.Lock sleeps for 5 s
// when it loses a race, so a crowd would take minutes to get through.
const consulOvertime = 2 * time.Second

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
			l, err := c.LockOpts(&api.LockOptions{Key: strings.TrimPrefix(name, "/"), Session: session, LockWaitTime: t.length + consulOvertime})
			return func(ctx context.Context, _ bool) (func() error, error) {
				ctx, cancel := context.WithTimeoutCause(ctx, t.length+consulOvertime, errGaveUp)
				defer cancel()
				held, err := l.Lock(ctx.Done())
				if err == nil && held == nil {
					err = context.Cause(ctx)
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
