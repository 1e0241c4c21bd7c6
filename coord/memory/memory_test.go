package memory_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/test/faketime"
	"github.com/interlock/interlock/mutex"
)

const ttl = 12 * time.Second

func open(t *testing.T, url string) *coord.Client {
	t.Helper()
	c, err := coord.Open(t.Context(), url, coord.WithSessionTTL(ttl))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func lock(t *testing.T, c *coord.Client) *coord.Hold {
	t.Helper()
	h, err := mutex.New(c, "job").Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// Fake time lets a cut begin at every point between two heartbeats.
func atEveryPhase(t *testing.T, test func(t *testing.T, holder, rival *coord.Client, h *coord.Hold)) {
	for phase := time.Duration(0); phase <= ttl/5; phase += ttl / 97 {
		faketime.Test(t, func(t *testing.T) {
			holder, rival := open(t, "mem://"+t.Name()), open(t, "mem://"+t.Name())
			h := lock(t, holder)
			time.Sleep(phase)
			test(t, holder, rival, h)
		})
	}
}

func TestCutHolderIsToldFirst(t *testing.T) {
	atEveryPhase(t, func(t *testing.T, holder, rival *coord.Client, h *coord.Hold) {
		told := make(chan time.Time, 1)
		context.AfterFunc(h.Context(), func() { told <- time.Now() })
		cut := time.Now()
		defer memory.Cut(holder)()

		next := lock(t, rival)
		if lead := time.Since(<-told); lead < ttl/6 || time.Since(cut) > ttl+ttl/100 {
			t.Errorf("told %v before the next grant, which came %v after the cut", lead, time.Since(cut))
		}
		if err := h.Release(); !errors.Is(err, coord.ErrLost) || next.Token() <= h.Token() {
			t.Errorf("Release: %v; tokens %d, then %d", err, h.Token(), next.Token())
		}
	})
}

func TestShortCutCostsNothing(t *testing.T) {
	atEveryPhase(t, func(t *testing.T, holder, rival *coord.Client, h *coord.Hold) {
		heal := memory.Cut(holder)
		time.Sleep(ttl / 3)
		heal()
		time.Sleep(5 * ttl)
		if _, err := mutex.New(rival, "job").TryLock(t.Context()); h.Err() != nil || !errors.Is(err, coord.ErrLocked) {
			t.Errorf("the hold: %v; a rival's try: %v", h.Err(), err)
		}
	})
}

func TestLostHoldKeepsItsEntryForAWhile(t *testing.T) {
	atEveryPhase(t, func(t *testing.T, holder, rival *coord.Client, h *coord.Hold) {
		heal := memory.Cut(holder)
		<-h.Context().Done()
		told := time.Now()
		heal()
		if lock(t, rival); time.Since(told) < ttl/6 || time.Since(told) > ttl/3 {
			t.Errorf("the lock passed on %v after the loss", time.Since(told))
		}
	})
}

func TestExpireFreesTheLockAndTheClientRecovers(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		c := open(t, "mem://")
		h, start := lock(t, c), time.Now()
		memory.Expire(c)
		if cause := context.Cause(h.Context()); !errors.Is(cause, coord.ErrLost) {
			t.Errorf("after Expire the cause is %v", cause)
		}
		if next := lock(t, c); next.Token() <= h.Token() || time.Since(start) > 0 {
			t.Errorf("token %d followed %d after %v", next.Token(), h.Token(), time.Since(start))
		}
	})
}

func TestUnnamedStoresArePrivate(t *testing.T) {
	lock(t, open(t, "mem://"))
	if _, err := mutex.New(open(t, "mem://"), "job").TryLock(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestANewStoreIsSharedOnlyByItsClients(t *testing.T) {
	client := func(s *memory.Store) *coord.Client {
		c, err := s.Open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	store := memory.NewStore()
	defer lock(t, client(store)).Release()
	defer lock(t, client(memory.NewStore())).Release()
	if _, err := mutex.New(client(store), "job").TryLock(t.Context()); !errors.Is(err, coord.ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
}
