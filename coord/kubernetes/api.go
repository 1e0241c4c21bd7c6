package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/interlock/interlock/internal/driver"
)

// An api sends one session's requests about Leases.
type api struct {
	*store
	login   driver.Credentials
	route   atomic.Pointer[route] // nil until a request needs one
	routing *semaphore.Weighted   // held to make one
}

// A request is one call of the API.
type request struct {
	method string
	name   string // of a Lease, or "" for all
	path   string // if it is not about Leases
	query  url.Values
	body   any
}

// The bodies of PATCH. Others are plain JSON.
type (
	jsonPatch  []operation
	mergePatch struct {
		Metadata metadata `json:"metadata"`
		Spec     *spec    `json:"spec,omitempty"`
	}
)

func (a *api) currentRoute(ctx context.Context) (*route, error) {
	if r := a.route.Load(); r != nil {
		return r, nil
	}
	if err := a.routing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.routing.Release(1)
	if r := a.route.Load(); r != nil {
		return r, nil
	}
	r, err := a.newRoute(ctx, a.login)
	a.route.Store(r)
	return r, err
}

// leave gives up r, so that the next request connects and logs in afresh.
func (a *api) leave(r *route) {
	if r != nil && a.route.CompareAndSwap(r, nil) {
		r.close()
	}
}

func (a *api) encode(ctx context.Context, server *url.URL, req request) (*http.Request, error) {
	var body []byte
	if req.body != nil {
		body, _ = json.Marshal(req.body) // cannot fail for these types
	}
	target := server.JoinPath("/apis/coordination.k8s.io/v1/namespaces", a.namespace, "leases", req.name)
	if req.path != "" {
		target = server.JoinPath(req.path)
	}
	target.RawQuery = req.query.Encode()
	encoded, err := http.NewRequestWithContext(ctx, req.method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	encoded.Header.Set("Accept", "application/json")
	switch req.body.(type) {
	case nil:
	case jsonPatch:
		encoded.Header.Set("Content-Type", "application/json-patch+json")
	case mergePatch:
		encoded.Header.Set("Content-Type", "application/merge-patch+json")
	default:
		encoded.Header.Set("Content-Type", "application/json")
	}
	return encoded, nil
}

// An answer is the body of a response that reports success.
type answer struct {
	io.Reader
	served time.Time // by the server's clock, or zero
	close  func()
}

// send makes one attempt, once the server's request for a pause has run out. If ctx ends it
// reports ctx.Err(), since the cause that net/http reports could pass for the store's answer.
func (a *api) send(ctx context.Context, req request) (*answer, error) {
	pause := &a.others
	if isVital(ctx) {
		pause = &a.heartbeats
	}
	if err := pause.await(ctx); err != nil {
		return nil, err
	}
	r, err := a.currentRoute(ctx)
	if err != nil {
		return nil, err
	}
	bound, cancel := r.bind(ctx)
	encoded, err := a.encode(bound, r.server, req)
	var response *http.Response
	if err == nil {
		response, err = r.client.Do(encoded) //nolint:bodyclose // by answer.close
	}
	if err != nil {
		cancel()
		return nil, a.failed(r, unanswered(cmp.Or(ctx.Err(), err)))
	}
	r.answers.Add(1)
	got := &answer{Reader: response.Body, close: func() { _ = response.Body.Close(); cancel() }}
	got.served, _ = http.ParseTime(response.Header.Get("Date"))
	if response.StatusCode/100 == 2 {
		return got, nil
	}
	defer got.close()
	pause.obey(response)
	return nil, a.failed(r, a.explain(statusOf(response)))
}

// failed has the login read again if it was refused. A missing right does not say that it is wrong.
func (a *api) failed(r *route, err error) error {
	if driver.IsLoginRefused(err) && !errors.Is(err, errForbidden) {
		a.leave(r)
	}
	return err
}

// call sends a request and decodes its answer.
func call[T any](ctx context.Context, a *api, req request) (_ *T, served time.Time, _ error) {
	got, err := a.send(ctx, req)
	if err != nil {
		return nil, served, err
	}
	defer got.close()
	into := new(T)
	body, err := io.ReadAll(got)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return nil, served, fmt.Errorf("kubernetes: reading the answer: %w", cmp.Or(ctx.Err(), err))
	}
	return into, got.served, nil
}
