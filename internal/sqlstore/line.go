package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// farewellTime is how long a closing link may spend on saying goodbye, which
// keeps warnings out of the server's log.
const farewellTime = 20 * time.Millisecond

var errDropped = errors.New("the connection to the database was given up")

// A line is a link that can be given up as a whole, which fails its calls.
type line struct {
	link    Link
	sockets *Sockets
	life    context.Context
	end     context.CancelFunc
	beats   sync.WaitGroup
}

func (s *store) newLine(cfg driver.SessionConfig) (*line, error) {
	life, end := context.WithCancel(context.Background())
	sockets := &Sockets{life: life, open: map[*socket]struct{}{}}
	link, err := s.NewLink(LinkConfig{SessionConfig: cfg, Sockets: sockets, Serial: int(s.links.Add(1) - 1)})
	if err != nil {
		end()
		return nil, err
	}
	return &line{link: link, sockets: sockets, life: life, end: end}, nil
}

// do makes a call through the pool.
func (l *line) do(ctx context.Context, c Call) (int64, error) {
	bound, cancel := within(ctx, l.life)
	defer cancel()
	outcome, err := decode(l.link.Do(bound, c))
	if !driver.IsDefinite(err) && ctx.Err() == nil && l.life.Err() != nil {
		err = errDropped
	}
	return outcome, err
}

// decode turns a negative outcome into its error.
func decode(outcome int64, err error) (int64, error) {
	if err != nil || outcome >= 0 {
		return outcome, err
	}
	if refusal, ok := refusals[outcome]; ok {
		return 0, refusal
	}
	return 0, fmt.Errorf("a stored routine gave the unknown outcome %d", outcome)
}

func (l *line) close() {
	l.end()
	impatience := time.AfterFunc(farewellTime, l.sockets.cut)
	defer impatience.Stop()
	l.beats.Wait()
	l.link.Close()
	l.sockets.cut()
}

// A beat is one renewal. It may outlast the Renew that started it, so that a
// slow handshake is not begun again and again.
type beat struct {
	sent time.Time
	done chan struct{}
	err  error // set before done is closed
}

func (l *line) startBeat(c Call) *beat {
	b := &beat{sent: time.Now(), done: make(chan struct{})}
	l.beats.Go(func() {
		defer close(b.done)
		_, b.err = decode(l.link.DoReserved(l.life, c))
	})
	return b
}

func (b *beat) underWay() bool {
	if b == nil {
		return false
	}
	select {
	case <-b.done:
		return false
	default:
		return true
	}
}
