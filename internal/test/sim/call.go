package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/queue"
)

// A call is one acquire, as its caller and the store see it.
type call struct {
	session *session
	id      string
	role    entry.Role
	class   int      // a shard member's count, or a claim's number
	answers []string // that were left in its entry
	ticket  *queue.Ticket
	stored  driver.Entry
	next    func() // the caller's next turn

	holding, left bool
	admitted      bool // at some time, the rule allowed its grant
	evicted       bool // its entry was deleted by hand
}

func (c *call) String() string { return nameOf(c.id) }

// An ID starts with the number of its call.
func nameOf(id string) string { return "#" + strings.TrimLeft(id[:7], "0") + id[7:8] }

func (w *world) callByID(id string) *call {
	n, _ := strconv.Atoi(id[:8]) // turn made it
	return w.calls[n]
}

func (w *world) callOf(t *queue.Ticket) *call { return w.callByID(t.Entry().ID) }

// turn has a caller on a client acquire that many times, one after another.
func (w *world) turn(client, turns int) {
	if turns == 0 {
		w.busy--
		return
	}
	w.after(w.upTo(20), func() {
		s := w.clients[client]
		label, suffix := w.label(), ""
		if label.Size > 0 {
			suffix = fmt.Sprintf("-%dof%d", label.Weight, label.Size)
		}
		c := &call{session: s, role: entry.LabelRole(label), class: label.Weight, next: func() { w.turn(client, turns-1) }}
		c.id = fmt.Sprintf("%08d-0000-810%d-8000-000000000000%s", len(w.calls), c.role.Kind, suffix)
		c.ticket = queue.NewTicket(entry.Draft{ID: c.id, Role: c.role, Data: []byte("{}")}, w.oneIn(8))
		if w.calls = append(w.calls, c); s.queue == nil {
			s.queue = queue.New(w.cfg)
		}
		w.note("%s asks as %+v", c, c.role)
		if s.step(queue.Join{Ticket: c.ticket}); w.oneIn(6) {
			w.after(w.upTo(30), c.leave)
		}
	})
}

func (w *world) label() driver.Label {
	switch w.recipe {
	case entry.Mutex:
		return driver.Label{Kind: driver.Mutex}
	case entry.RWMutex:
		return driver.Label{Kind: []driver.Kind{driver.Reader, driver.Writer}[w.random.IntN(2)]}
	case entry.Semaphore:
		return driver.Label{Kind: driver.Permit, Weight: 1 + w.random.IntN(2), Size: 3}
	case entry.Group:
		return w.recipe.Label(driver.Reader, 1)
	case entry.Shard, entry.Claim:
		return w.recipe.Label(driver.Reader, 1+w.random.IntN(3))
	default:
		return w.recipe.Label(driver.Mutex, 1)
	}
}

// answer has the store give c's name to those behind it, each in its own time.
func (c *call) answer() {
	w := c.session.world
	for _, waiter := range w.entries[slices.Index(w.entries, c)+1:] {
		w.after(w.latency(), func() {
			if own, err := w.read(waiter); err == nil {
				waiter.answers = append(waiter.answers, c.String())
				w.rewrite(waiter, queue.Rewrite{Old: own, Data: entry.WithPayload(own.Data, []byte(c.String()))})
			}
		})
	}
}

func (c *call) granted() {
	s := c.session
	s.checkGrant(c)
	c.holding = true
	work := s.upTo(15)
	if s.oneIn(8) { // long enough to be watched
		work = s.upTo(300)
	}
	if s.after(work, c.leave); c.role.Kind == driver.Writer && s.oneIn(3) {
		s.after(work/2, c.downgrade)
	}
	if s.recipe.Answers() && !c.evicted && slices.Contains(s.entries, c) && s.oneIn(2) {
		c.answer()
	}
}

func (c *call) downgrade() {
	if !c.left && c.ticket.Err() == nil {
		c.role.Kind = driver.Reader
		c.session.markAdmitted()
		c.session.step(queue.Downgrade{Ticket: c.ticket})
	}
}

func (c *call) leave() {
	if !c.left {
		c.holding, c.left = false, true
		c.session.markAdmitted()
		c.session.step(queue.Leave{Ticket: c.ticket})
		c.next()
	}
}
