package sqlsuite

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
	"github.com/interlock/interlock/internal/test/expect"
)

// stalledRequestBlocksNobody stops a claim at points all along its length, and
// lets another client use the name and expire the claim's session.
func stalledRequestBlocksNobody(e *env) {
	for _, withheld := range []int{1, 5, 6, 15, 22, 60, 120, 180, 240} {
		v := e.valve()
		stalled := e.client(v.addr())
		stalled.enqueue(lock)
		claim := newClaim()
		claim.Data = everyByte(256)
		v.withholdTail(claim.ID, withheld)
		ctx, cancel := context.WithCancel(e.ctx)
		done := background(func() error { return stalled.claim(ctx, lock, claim) })
		<-v.stalled
		e.outlives()
		cancel()
		e.is(done(), context.Canceled)
		stalled.close()
	}
}

// outlives checks that every session can be expired and the lock taken.
func (e *env) outlives() {
	e.Helper()
	e.exec(expireAll)
	c := e.client()
	own := c.enqueue(lock)
	c.sees(lock, own)
	c.close()
}

// unreadAnswerBlocksNobody asks for a listing that is too big for the network's buffers.
func unreadAnswerBlocksNobody(e *env) {
	const entries = 64
	v := e.valve()
	stalled := e.client(v.addr())
	for range entries {
		e.ok(stalled.claim(e.ctx, lock, driver.Claim{ID: newClaim().ID, Data: everyByte(driver.MaxData)}))
	}
	v.stopReading()
	ctx, cancel := context.WithCancel(e.ctx)
	done := background(func() error { return stalled.claim(ctx, lock, newClaim()) })
	<-v.stalled
	if n := e.count("SELECT count(*) FROM interlock_entries"); n != entries+1 {
		e.Fatalf("%d entries were committed when the answer began, want %d", n, entries+1)
	}
	e.outlives()
	cancel()
	e.is(done(), context.Canceled)
}

func lateClaimIsRefused(e *env) {
	v := e.valve()
	c := e.client(v.addr())
	first, late := c.enqueue(lock), newClaim()
	v.withholdTail(late.ID, 1<<20)
	ctx, cancel := context.WithCancel(e.ctx)
	done := background(func() error { return c.claim(ctx, lock, late) })
	<-v.stalled
	cancel()
	e.is(done(), context.Canceled)
	e.is(c.Remove(e.ctx, lock, driver.Entry{ID: late.ID}), driver.ErrGone)

	v.deliver()
	c.sees(lock, first)
	second := c.enqueue(lock)
	c.sees(lock, first, second)
}

// fencedClaimIsSentAgain holds up a claim whose caller still waits, while another is fenced.
func fencedClaimIsSentAgain(e *env) {
	v := e.valve()
	c := e.client(v.addr())
	first, slow := c.enqueue(lock), newClaim()
	v.withholdTail(slow.ID, 1<<20)
	var own driver.Entry
	var listing []driver.Entry
	done := background(func() (err error) {
		own, listing, err = c.Enqueue(e.ctx, lock, slow)
		return err
	})
	<-v.stalled
	abandoned := newClaim()
	e.is(c.claim(e.within(0), lock, abandoned), context.DeadlineExceeded)
	e.is(c.Remove(e.ctx, lock, driver.Entry{ID: abandoned.ID}), driver.ErrGone)
	v.deliver()
	if e.ok(done()); !slices.Equal(ids(listing), []string{first.ID, own.ID}) {
		e.Fatalf("the listing is %v, want %s and %s", ids(listing), first.ID, own.ID)
	}
}

func busyPoolLeavesHeartbeats(e *env) {
	c := e.client()
	entry := driver.Entry{ID: c.enqueue(lock).ID}
	unblock := e.inTransaction("UPDATE interlock_entries SET revision = revision + 1")
	var writes []func() error
	for range 50 {
		writes = append(writes, background(func() error { return c.Rewrite(driver.Urgent(e.ctx), lock, entry, nil) }))
	}
	e.awaitBlocked(sqlstore.PoolSize)
	_, err := c.Renew(e.ctx)
	e.ok(err)
	if n := e.count(e.Blocked); n != sqlstore.PoolSize {
		e.Fatalf("%d statements wait, want the pool's %d", n, sqlstore.PoolSize)
	}
	unblock()
	for _, wait := range writes {
		e.ok(wait())
	}
}

// renewTimeoutDropsConnections silences the open connections, as a forgetful NAT does.
func renewTimeoutDropsConnections(e *env) {
	v := e.valve()
	c := e.client(v.addr())
	own := c.enqueue(lock)
	c.watch(lock)
	v.withholdTail(own.ID, 1)
	inFlight := background(func() error { _, err := c.Read(e.ctx, lock, own); return err })
	<-v.stalled
	v.silenceOpenConnections()

	e.eventually("a renewal", func() bool {
		_, err := c.Renew(e.within(200 * time.Millisecond))
		if err != nil {
			e.is(err, context.DeadlineExceeded)
		}
		return err == nil
	})
	if err := inFlight(); driver.IsDefinite(err) || !strings.Contains(err.Error(), "given up") {
		e.Fatalf("a call in flight gave %v", err)
	}
	if !e.Polls {
		c.hears("reset", driver.Topic{})
		c.watch(lock)
	}
	e.ok(c.Remove(e.ctx, lock, own))
	c.hears("removed", lock, own.ID)
}

// silentListenerBlocksNobody lets more watches hang than may wait in line for the pool.
func silentListenerBlocksNobody(e *env) {
	if e.Polls {
		e.Skip("nothing listens")
	}
	admin, v := expect.Client(e.T, e.url()), e.valve()
	c := expect.Client(e.T, e.url(v.addr()), coord.WithSessionTTL(time.Minute))
	v.silenceOpenConnections() // the pool has none yet
	expect.ToldOfBreaks(e.T, c, admin, 5*sqlstore.PoolSize)
}

func burstDrains(e *env) {
	e.client().close() // sets the tables up, for which a short TTL leaves only a second
	expect.DrainsABurst(e.T, e.Cluster.Nodes[0].Addr, 3*time.Second, 30*time.Millisecond, e.url)
}
