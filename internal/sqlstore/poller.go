package sqlstore

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// After a change the pause between polls is brisk, and then doubles until it is
// calm. Only the front of a queue hurries: each further entry ahead adds a round
// trip, the least that its turn can take, so a slow server gets fewer polls.
const (
	brisk = 2 * time.Millisecond
	calm  = 250 * time.Millisecond
)

const pausePerTopic = 20 * time.Microsecond

// A question asks whether a topic still has a mark.
type question struct {
	Key  string `json:"k"` // in hexadecimal
	Mark string `json:"m"`
}

// A pollFunc returns a snapshot of each topic whose mark differs, by its index.
type pollFunc func(context.Context, []question) (map[int]*snapshot, error)

// A poller watches all of a session's topics with one query per tick, and none
// while there are none. A nil poller ignores reads and writes.
type poller struct {
	cfg   driver.SessionConfig
	poll  pollFunc
	nudge chan struct{}
	stop  context.CancelFunc
	loop  sync.WaitGroup

	mu    sync.Mutex
	views map[driver.Topic]*view
	polls uint64 // begun so far
}

func startPoller(cfg driver.SessionConfig, poll pollFunc) *poller {
	ctx, stop := context.WithCancel(context.Background())
	p := &poller{cfg: cfg, poll: poll, nudge: make(chan struct{}, 1), stop: stop, views: map[driver.Topic]*view{}}
	p.loop.Go(func() { p.run(ctx) })
	return p
}

func (p *poller) close() {
	p.stop()
	p.loop.Wait()
}

// Watch needs no I/O: the read that follows it gives the state to compare with.
func (p *poller) Watch(_ context.Context, t driver.Topic) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.views[t] == nil {
		p.views[t] = &view{topic: t, mark: unsure, entries: map[string]sighting{}}
		p.hurry()
	}
	return nil
}

func (p *poller) Unwatch(t driver.Topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.views, t)
}

func (p *poller) ifWatched(t driver.Topic, fn func(*view)) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if v := p.views[t]; v != nil {
		fn(v)
	}
}

// listed must be told of every entry before the engine is.
func (p *poller) listed(t driver.Topic, versions map[string]version) {
	p.ifWatched(t, func(v *view) {
		if v.listed(versions, p.polls, p.cfg.Events); v.mark == unsure {
			p.hurry()
		}
	})
}

// got is listed for a record, which may come and go between two polls too.
func (p *poller) got(t driver.Topic, stamp string) {
	p.ifWatched(t, func(v *view) {
		if v.mark != stamp {
			v.mark = unsure
		}
	})
}

func (p *poller) wrote(t driver.Topic) { p.ifWatched(t, func(*view) { p.hurry() }) }

func (p *poller) hurry() {
	select {
	case p.nudge <- struct{}{}:
	default:
	}
}

func (p *poller) run(ctx context.Context) {
	var tick <-chan time.Time // nil while nothing is watched
	pause, failed := calm, false
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.nudge:
		case <-tick:
		}
		views, questions, serial := p.begin()
		if len(views) == 0 {
			tick = nil
			continue
		}
		sent := time.Now()
		attempt, cancel := context.WithTimeout(ctx, p.cfg.TTL/3)
		changed, err := p.poll(attempt, questions)
		cancel()
		// The least pause keeps a client that watches thousands of topics, or whose
		// reads nudge a failing poll, from polling without a break.
		least := min(time.Duration(len(views))*pausePerTopic, calm)
		switch {
		case err == nil:
			pause = min(2*pause, p.apply(views, changed, serial, time.Since(sent)))
		case failed || errors.Is(attempt.Err(), context.DeadlineExceeded):
			p.forget() // the engine's own reads may work, or tell the user why not
			pause, least = calm, calm
		default: // views outlast a failure, so the next poll makes up for this one
			pause = calm / 2
		}
		failed = err != nil
		tick = time.After(pause - rand.N(pause/4))
		rest(ctx, least)
	}
}

// rest waits for d, unless that is too short to matter.
func rest(ctx context.Context, d time.Duration) {
	if d >= brisk {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
}

func (p *poller) begin() (views []*view, questions []question, serial uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t, v := range p.views {
		views = append(views, v)
		questions = append(questions, question{hex.EncodeToString(keyArg(t)), v.mark})
	}
	p.polls++
	return views, questions, p.polls
}

func (p *poller) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, v := range p.views {
		v.forget(p.cfg.Events)
	}
}

// apply reports the changes, and returns the longest pause that suits them.
func (p *poller) apply(views []*view, changed map[int]*snapshot, serial uint64, roundTrip time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	pause := calm
	for i, s := range changed {
		if v := views[i]; p.views[v.topic] == v {
			v.polled(s, serial, p.cfg.Events)
			pause = min(pause, brisk+max(brisk, roundTrip)*time.Duration(max(s.ahead()-1, 0)))
		}
	}
	return pause
}

// poll is the session's pollFunc.
func (s *session) poll(ctx context.Context, questions []question) (map[int]*snapshot, error) {
	text, err := json.Marshal(questions)
	if err != nil {
		return nil, err
	}
	changed := map[int]*snapshot{}
	_, err = s.do(driver.Urgent(ctx), Call{Routine: Poll, Args: []any{string(text), s.id}, Row: func(row Row) error {
		var (
			index int
			found snapshot
			id    string // empty in the only row of a topic without entries
			entry version
			own   bool
		)
		if err := row.Scan(&index, &found.mark, &found.horizon, &id, &entry.token, &entry.revision, &own); err != nil {
			return err
		}
		if index < 0 || index >= len(questions) {
			return fmt.Errorf("a poll of %d topics told of topic %d", len(questions), index)
		}
		if changed[index] == nil {
			found.versions = map[string]version{}
			changed[index] = &found
		}
		changed[index].add(id, entry, own)
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return changed, nil
}
