package engine

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"
	"unicode/utf8"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

const (
	minTTL = 100 * time.Millisecond
	maxTTL = 24 * time.Hour
)

// Config holds a client's settings. Nil fields mean silence and the global providers.
type Config struct {
	TTL                     time.Duration
	Identity                string
	Logger                  *slog.Logger
	BackoffBase, BackoffMax time.Duration
	telemetry.Config
	IgnoreDeadlocks bool
	Accept          driver.Accept
	Credentials     driver.Credentials
	// ClockError is added to the time of day, so that tests can give clients wrong clocks.
	ClockError time.Duration
}

// An Option changes a setting of a client.
type Option struct{ apply func(*Config) }

// AnOption is Option or coord.Option, which is defined as it.
type AnOption interface{ ~struct{ apply func(*Config) } }

// NewOption returns the Option that calls apply.
func NewOption(apply func(*Config)) Option { return Option{apply} }

func configure[O AnOption](opts []O) (Config, error) {
	cfg := Config{TTL: 15 * time.Second, BackoffBase: 20 * time.Millisecond, BackoffMax: time.Second}
	for _, o := range opts {
		if apply := Option(o).apply; apply != nil {
			apply(&cfg)
		}
	}
	if cfg.Identity == "" {
		host, _ := os.Hostname() // the pid alone still helps
		cfg.Identity = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	switch {
	case cfg.TTL < minTTL || cfg.TTL > maxTTL:
		return cfg, fmt.Errorf("%w: the session TTL is %v; it must be from %v to %v", errs.ErrInvalid, cfg.TTL, minTTL, maxTTL)
	case cfg.BackoffBase <= 0 || cfg.BackoffMax < cfg.BackoffBase:
		return cfg, fmt.Errorf("%w: the backoff is %v to %v; it needs 0 < base <= max", errs.ErrInvalid, cfg.BackoffBase, cfg.BackoffMax)
	case len(cfg.Identity) > entry.MaxIdentity || !utf8.ValidString(cfg.Identity):
		return cfg, fmt.Errorf("%w: the identity must be UTF-8 of at most %d bytes", errs.ErrInvalid, entry.MaxIdentity)
	}
	return cfg, nil
}

// guarded turns a panic of login, which drivers call on goroutines of their own, into an error.
func guarded(login driver.Credentials) driver.Credentials {
	if login == nil {
		return nil
	}
	return func(ctx context.Context, host string) (user, password string, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the function of WithCredentials panicked: %v", cause)
			}
		}()
		if user, password, err = login(ctx, host); err != nil { // as text, so that it cannot pass for the store's answer
			err = fmt.Errorf("asking for credentials: %s", err.Error())
		}
		return user, password, err
	}
}
