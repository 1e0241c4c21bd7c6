package engine

import "time"

// Neighbours in one session hand a lock on with no round trip. So while a queue
// moves fast and this session has plenty of waiters in it, new tickets are kept
// back for a moment and sent together, to land side by side. They would not have
// been served meanwhile, and the store's order stays strict.
const (
	convoyTime   = 40 * time.Millisecond // the longest delay, and the slowest pace of grants that counts as fast
	convoyBehind = 4                     // waiters that must be in the queue already
	convoyMost   = 16
)

// A convoy is the tickets of a queue that are yet to be sent.
type convoy struct {
	tickets   []*ticket
	timer     *time.Timer
	lastGrant time.Time
}

// send starts placing t, now or with the next convoy.
func (q *queue) send(t *ticket) {
	c := &q.convoy
	c.tickets = append(c.tickets, t)
	switch {
	case t.urgent() || !t.role.exclusive() || q.queued() < convoyBehind || time.Since(c.lastGrant) > convoyTime,
		len(c.tickets) >= min(q.queued(), convoyMost):
		q.sendConvoy()
	case c.timer == nil:
		c.timer = q.after(convoyTime, q.sendConvoy)
	}
}

// served takes note of a grant.
func (q *queue) served() {
	if q.queued() < convoyBehind {
		q.sendConvoy()
	} else {
		q.convoy.lastGrant = time.Now()
	}
}

func (q *queue) sendConvoy() {
	c := &q.convoy
	for _, t := range c.tickets {
		t.startWrites()
	}
	stop(c.timer)
	c.tickets, c.timer = nil, nil
}

// queued counts this session's waiters that the store has.
func (q *queue) queued() int { return q.count[waiting] + q.count[unlisted] }
