package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// A Client is a connection to one store.
type Client struct {
	store     driver.Store
	cfg       Config
	id        string // tells its entries from those of other clients
	sessions  *session.Manager
	telemetry *telemetry.Telemetry
	cells     *record.Cells
	cohorts   cohorts
	takers    takers
}

// Open starts a client on store, which it owns from then on, even if it fails.
// It returns once the client has a session.
func Open[O AnOption](ctx context.Context, store driver.Store, opts ...O) (*Client, error) {
	c, err := newClient(store, opts)
	if err != nil {
		return nil, err
	}
	if err := c.sessions.Open(ctx); err != nil {
		return nil, errs.Wrap("open", store.Location().String(), err)
	}
	return c, nil
}

// New is Open without the wait: the client connects in the background.
func New[O AnOption](store driver.Store, opts ...O) (*Client, error) {
	c, err := newClient(store, opts)
	if err == nil {
		c.sessions.Start()
	}
	return c, err
}

func newClient[O AnOption](store driver.Store, opts []O) (*Client, error) {
	loc := store.Location()
	cfg, err := configure(opts)
	if err != nil {
		store.Close()
		return nil, errs.Wrap("open", loc.String(), err)
	}
	log := cfg.Logger.With("store", loc.String())
	c := &Client{store: store, cfg: cfg, id: record.NewID(), telemetry: telemetry.New(cfg.Config, loc.Scheme, log)}
	c.sessions = session.NewManager(store, session.Config{
		TTL: cfg.TTL, BackoffBase: cfg.BackoffBase, BackoffMax: cfg.BackoffMax, Accept: cfg.Accept.Or(loc.Accept),
		Credentials: guarded(cfg.Credentials), Logger: log, Telemetry: c.telemetry,
	})
	c.cells = record.NewCells(c.sessions)
	return c, nil
}

// Store returns the store that c was opened on.
func (c *Client) Store() driver.Store { return c.store }

// Sessions returns what keeps c connected, and closes it.
func (c *Client) Sessions() *session.Manager { return c.sessions }

// Logger returns the logger that c was given.
func (c *Client) Logger() *slog.Logger { return c.cfg.Logger }

// Now is the time by which c keeps schedules.
func (c *Client) Now() time.Time { return time.Now().Add(c.cfg.ClockError).Round(0) }

// A Target is a name on a client, or the reason why it cannot be used.
type Target struct {
	Client *Client
	Name   string
	Err    error
}

// NewTarget checks and cleans name. Calls on a bad Target return its [Target.Check].
func NewTarget(c *Client, name string) Target {
	clean, err := driver.CleanName(name)
	if c == nil || c.store == nil {
		c, err = nil, fmt.Errorf("%w: the client is nil, or was not made by Open or New", errs.ErrInvalid)
	}
	if err != nil {
		return Target{c, name, err}
	}
	return Target{c, clean, nil}
}

// Check returns why t cannot be used, or nil.
func (t Target) Check() error {
	if t.Client == nil && t.Err == nil {
		return errs.ErrZeroValue
	}
	return t.Err
}

// InRange returns t, made bad unless the figure called what is from 1 to most.
func (t Target) InRange(what string, n, most int) Target {
	if t.Err == nil && (n < 1 || n > most) {
		t.Err = fmt.Errorf("%w: %s is %d; it must be from 1 to %d", errs.ErrInvalid, what, n, most)
	}
	return t
}

// Without returns t, made bad if an option was given that would have no effect on what.
func (t Target) Without(option string, given bool, what string) Target {
	if t.Err == nil && given {
		t.Err = fmt.Errorf("%w: the option %s has no effect on a %s", errs.ErrInvalid, option, what)
	}
	return t
}

// MaxValue returns the most bytes in a user's value on t's store.
func (t Target) MaxValue() int {
	if t.Client != nil {
		if store, ok := t.Client.store.(driver.Cramped); ok {
			return store.MaxValue()
		}
	}
	return driver.MaxValue
}

func (t Target) queue() driver.Topic { return driver.Topic{Space: driver.Queue, Name: t.Name} }

// Probe returns what reports the waits and holds of t's name in a recipe.
func (t Target) Probe(recipe entry.Recipe) *telemetry.Probe {
	if t.Client == nil {
		return telemetry.Global().Probe(recipe, t.Name)
	}
	return t.Client.telemetry.Probe(recipe, t.Name)
}

// UntilShutdown returns a context that ends with ctx, or with ErrClosed as its
// cause when Shutdown or Close begins.
func (t Target) UntilShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := func() bool { return false }
	if t.Check() == nil {
		admitting := t.Client.sessions.Admitting(session.UntilShutdown)
		end := func() { cancel(context.Cause(admitting)) }
		if stop = context.AfterFunc(admitting, end); admitting.Err() != nil {
			end()
		}
	}
	return ctx, func() { stop(); cancel(nil) }
}

// Serve calls work under a hold from acquire, and again under a new one after each loss.
// It returns what work returns otherwise, or why it could not have a hold.
func (t Target) Serve(ctx context.Context, acquire func(context.Context) (*hold.Hold, error), work func(context.Context) error) error {
	ctx, cancel := t.UntilShutdown(ctx)
	defer cancel()
	for {
		h, err := acquire(ctx)
		if err != nil {
			return cmp.Or(errs.Ended(ctx), err)
		}
		if err, lost := h.Run(ctx, work); lost == nil {
			return err
		}
	}
}

// Waiting is UntilShutdown for a wait, which goes on if it is under a live hold.
func (t Target) Waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	if holds, _ := hold.Enclosing(ctx); holds.InUse() {
		return ctx, func() {}
	}
	return t.UntilShutdown(ctx)
}
