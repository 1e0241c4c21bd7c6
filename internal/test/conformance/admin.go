package conformance

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/leader"
)

func adminChecks() []check {
	return slices.Concat(
		eachLock("Inspect_ListsHoldersThenWaiters", quick, tries, inspectLists),
		eachLock("RequestRelease_ReachesOnlyTheHolder", quick, tries, requestRelease),
		[]check{
			{"Inspect_BadAndIdleNames", quick, badAndIdleNames},
			{"Records_AreListedByNameAndKind", long, recordsAreListed},
			{"List_HidesTheLibrarysOwnNames", quick, ownNamesAreHidden},
			{"Break_RemovesEveryHolderAndNoWaiter", quick, breakRemovesHolders},
			{"RequestRelease_OfAnElectionIsInvalid", quick, requestReleaseOfElection},
		},
	)
}

func inspectLists(e *env, r recipe) {
	identities := []string{"holder \"1\"", "second 🙂", "third\n"}
	begun := time.Now()
	a := e.client(coord.WithIdentity(identities[0]))
	h := e.lock(r.lock(a, e.name))
	for _, identity := range identities[1:] {
		e.queue(r.rival(e.client(coord.WithIdentity(identity)), e.name))
	}
	entries := e.inspect(e.name)
	for i, entry := range entries {
		equal(e, entry.Identity, identities[i])
		equal(e, entry.Holding, i == 0)
		e.that(entry.Since.After(begun.Add(-time.Second)) && entry.Since.Before(time.Now().Add(time.Second)),
			"an entry made after %v has waited since %v", begun, entry.Since)
	}
	equal(e, entries[0].Token, tokenOf(h, a, e.name))
}

func badAndIdleNames(e *env) {
	c := e.client()
	got(c.Inspect(e.ctx, "..")).fails(e, coord.ErrInvalid)
	e.is(c.Break(e.ctx, ""), coord.ErrInvalid)
	e.is(c.RequestRelease(e.ctx, ""), coord.ErrInvalid)
	e.ok(c.Break(e.ctx, e.name))
	e.ok(c.RequestRelease(e.ctx, e.name))
	equal(e, len(e.inspect(e.name)), 0)

	h := e.lock(newMutex(c, e.name))
	host := got(os.Hostname()).must(e)
	equal(e, e.inspect(e.name)[0].Identity, fmt.Sprintf("%s:%d", host, os.Getpid()))
	silent(e, h.ReleaseRequested(), "a request from before the grant reached the holder")
}

// holding returns, for each entry of e.name, whether it is a holder's.
func (e *env) holding() (flags []bool) {
	e.Helper()
	for _, entry := range e.inspect(e.name) {
		flags = append(flags, entry.Holding)
	}
	return flags
}

func breakRemovesHolders(e *env) {
	a, b := e.client(), e.client()
	readers := []*coord.Hold{e.lock(newReader(a, e.name)), e.lock(newReader(b, e.name))}
	writer, reader := e.queue(newWriter(a, e.name)), e.queue(newReader(b, e.name))
	equal(e, e.holding(), []bool{true, true, false, false})
	e.evict()
	for _, h := range readers {
		e.lost(h)
	}
	h := writer.must(e)
	reader.blocked(e)
	e.release(h)
	e.release(reader.must(e))
}

// requestRelease also shows that a change to a holder's entry strands no waiter.
func requestRelease(e *env, r recipe) {
	h := e.lock(r.lock(e.client(), e.name))
	waiter := e.queue(r.rival(e.client(), e.name))
	silent(e, h.ReleaseRequested(), "release was requested by nobody")
	for range 2 {
		e.ok(e.admin().RequestRelease(e.ctx, e.name))
		receive(e, h.ReleaseRequested(), "the request to reach the holder")
	}
	waiter.blocked(e)
	e.release(h)
	next := waiter.must(e)
	silent(e, next.ReleaseRequested(), "the request reached the next holder")
	e.release(next)
}

func requestReleaseOfElection(e *env) {
	election := leader.New[string](e.client(), e.name)
	h := got(election.Campaign(e.ctx, "self")).must(e)
	e.is(e.admin().RequestRelease(e.ctx, e.name), coord.ErrInvalid)
	got(election.Leader(e.ctx)).equals(e, "self")
	e.release(h)
}
