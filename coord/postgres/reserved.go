package postgres

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
)

var errLinkClosed = errors.New("the connection to the database was closed")

// reserved is the connection outside the pool. It waits for notifications, and
// breaks off for jobs. Heartbeats are among them, so they prove that it hears.
type reserved struct {
	config *pgxpool.Config
	onDial func()
	onLoss func()
	life   context.Context
	stop   context.CancelFunc
	loop   sync.WaitGroup

	// Only the loop uses these.
	conn    *pgx.Conn      // nil until a job needs it
	closing sync.WaitGroup // for connections that were lost

	mu        sync.Mutex
	jobs      []*job
	interrupt context.CancelFunc // ends the loop's wait
}

// A task runs until the link is closed, not until its caller gives up, which
// would break the connection.
type task func(context.Context, *pgx.Conn) error

type job struct {
	task task
	done chan struct{}
	err  error // set before done is closed
}

func startReserved(config *pgxpool.Config, hear func(payload string), onDial, onLoss func()) *reserved {
	config = config.Copy()
	config.ConnConfig.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { hear(n.Payload) }
	// Any other handler that the user's pool has could spoil the connection on an interrupt.
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
	life, stop := context.WithCancel(context.Background())
	r := &reserved{config: config, onDial: onDial, onLoss: onLoss, life: life, stop: stop, interrupt: func() {}}
	r.loop.Go(r.run)
	return r
}

func (r *reserved) close() {
	r.stop()
	r.loop.Wait()
}

// start queues t without waiting for it.
func (r *reserved) start(t task) *job {
	j := &job{task: t, done: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs = append(r.jobs, j)
	r.interrupt()
	return j
}

func (r *reserved) do(ctx context.Context, t task) error {
	j := r.start(t)
	select {
	case <-j.done:
		return classify(j.err)
	case <-ctx.Done():
		return ctx.Err()
	case <-r.life.Done():
		return errLinkClosed
	}
}

func (r *reserved) run() {
	for r.life.Err() == nil {
		idle, interrupt := context.WithCancel(r.life)
		r.mu.Lock()
		jobs := r.jobs
		r.jobs, r.interrupt = nil, interrupt
		r.mu.Unlock()

		r.work(jobs)
		for r.conn != nil && idle.Err() == nil {
			if err := r.conn.PgConn().WaitForNotification(idle); r.conn.IsClosed() || err != nil && idle.Err() == nil {
				r.drop()
			}
		}
		<-idle.Done()
		interrupt()
	}
	if r.conn != nil {
		r.drop()
	}
	r.closing.Wait()
}

// work dials at most once, so that a crowd of jobs does not repeat a failure.
func (r *reserved) work(jobs []*job) {
	var broken error
	if len(jobs) > 0 && r.conn == nil {
		if r.conn, broken = r.dial(r.life); broken == nil {
			r.onDial()
		}
	}
	for _, j := range jobs {
		if j.err = broken; broken == nil {
			if j.err = j.task(r.life, r.conn); r.conn.IsClosed() {
				broken = errors.Join(errLinkClosed, j.err)
				r.drop()
			}
		}
		close(j.done)
	}
}

// dial connects as the pool would.
func (r *reserved) dial(ctx context.Context) (*pgx.Conn, error) {
	config := r.config.ConnConfig.Copy()
	if hook := r.config.BeforeConnect; hook != nil {
		if err := hook(ctx, config); err != nil {
			return nil, err
		}
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if hook := r.config.AfterConnect; err == nil && hook != nil {
		if err = hook(ctx, conn); err != nil {
			r.discard(conn)
			return nil, err
		}
	}
	return conn, err
}

func (r *reserved) drop() {
	r.discard(r.conn)
	r.conn = nil
	if r.life.Err() == nil {
		r.onLoss()
	}
}

func (r *reserved) discard(conn *pgx.Conn) {
	r.closing.Go(func() {
		_ = conn.Close(context.Background()) // the link cuts the socket if this stalls
		<-conn.PgConn().CleanupDone()
	})
}
