package sqlstore

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/lane"
)

// An Inspector answers an operator's questions, by plain queries through the pool.
type Inspector interface {
	driver.Catalog
	driver.Examiner
}

func (s *session) RecordNames(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	l := s.currentLine()
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	if err := l.pooled.Acquire(ctx, lane.Other); err != nil {
		return nil, err
	}
	defer l.pooled.Release(lane.Other)
	return l.link.RecordNames(ctx, space, prefix)
}

func (s *session) Examine(ctx context.Context) []driver.Finding {
	l := s.currentLine()
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	return l.link.Examine(ctx)
}

// ConnectionQuota judges how many of a server's connections are in use.
func ConnectionQuota(used, most int) driver.Finding {
	const nearlyFull = 0.8
	detail := fmt.Sprintf("%d of %d connections are in use", used, most)
	if float64(used) >= nearlyFull*float64(most) {
		return driver.CheckQuota.Warn(detail, fmt.Sprintf("raise max_connections, allowing %d for each client", PoolSize+1))
	}
	return driver.CheckQuota.OK(detail)
}
