package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"
)

var errThrottled = errors.New("kubernetes: the API server has too many requests (429), and asked for a pause")

// longestPause keeps one wrong header from stopping a client for good.
const longestPause = time.Minute

type vitalKey struct{}

// vital marks the requests on which a session's life depends. They have a pause of their own.
func vital(ctx context.Context) context.Context { return context.WithValue(ctx, vitalKey{}, true) }

func isVital(ctx context.Context) bool { return ctx.Value(vitalKey{}) != nil }

// A pause holds requests back for as long as the API server has asked.
type pause struct {
	mu    sync.Mutex
	until time.Time
}

// obey takes note of a 429, or of another refusal with Retry-After.
func (p *pause) obey(response *http.Response) {
	seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	if err != nil && response.StatusCode == http.StatusTooManyRequests {
		seconds = 1
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(min(time.Duration(seconds)*time.Second, longestPause)); until.After(p.until) {
		p.until = until
	}
}

func (p *pause) await(ctx context.Context) error {
	for {
		p.mu.Lock()
		left := time.Until(p.until)
		p.mu.Unlock()
		if left <= 0 {
			return nil
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return errThrottled
		}
	}
}
