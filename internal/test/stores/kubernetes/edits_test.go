package kubernetes_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/mutex"
)

type object = kubeserver.Object

// annotating returns the patch that sets each of our annotations that starts with prefix.
func annotating(prefix string, value any) func(kubeserver.Lease) object {
	return func(l kubeserver.Lease) object {
		annotations := object{}
		for name := range l.Metadata.Annotations {
			if strings.HasPrefix(name, "interlock/"+prefix) {
				annotations[name] = value
			}
		}
		return object{"metadata": object{"annotations": annotations}}
	}
}

func TestEditEndsTheHold(t *testing.T) {
	always := func(patch object) func(kubeserver.Lease) object {
		return func(kubeserver.Lease) object { return patch }
	}
	intruder, unlabelled := always(object{"spec": object{"holderIdentity": "intruder"}}), always(object{"metadata": object{"labels": nil}})
	for _, edit := range []struct {
		kind, name string
		patch      func(kubeserver.Lease) object // nil deletes the Lease
	}{
		{"name", "deleted", nil},
		{"name", "holder", intruder},
		{"name", "labels", unlabelled},
		{"name", "annotations", annotating("", nil)},
		{"name", "entry", annotating("entry.", "scribble")},
		{"name", "place", annotating("place.", "7")},
		{"name", "fresh", annotating("fresh", "scribble")},
		{"name", "name", annotating("name", "/other")},
		{"session", "deleted", nil},
		{"session", "holder", intruder},
		{"session", "labels", unlabelled},
		{"session", "ttl", annotating("ttl", "1h")},
		{"session", "renewTime", always(object{"spec": object{"renewTime": "2001-01-01T00:00:00.000000Z"}})},
	} {
		t.Run(edit.kind+"/"+edit.name, func(t *testing.T) {
			p := newPlace(t)
			c := p.client()
			h := expect.Lock(t, c, "lock")
			if l := p.only(edit.kind); edit.patch == nil {
				p.do(http.MethodDelete, pathOf(l), nil)
			} else {
				p.do(http.MethodPatch, pathOf(l), edit.patch(l))
			}
			expect.Lost(t, time.Second, h)
			expect.Is(t, h.Release(), coord.ErrLost)
			expect.Succeeds(t, h, expect.Lock(t, c, "lock"))
			expect.Until(t, "the name's Lease to go", func() bool { return len(p.leases("name")) == 0 })
		})
	}
}

func TestEditedHolderIsToldFirst(t *testing.T) {
	p := newPlace(t)
	h := expect.Lock(t, p.client(), "lock")
	p.do(http.MethodPatch, pathOf(p.only("name")), object{"spec": object{"holderIdentity": ""}})
	expect.Lost(t, time.Second, h)
	c := p.client()
	_, err := mutex.New(c, "lock").TryLock(expect.Context(t))
	expect.Is(t, err, coord.ErrLocked)
	expect.Is(t, h.Release(), coord.ErrLost)
	expect.Succeeds(t, h, expect.Lock(t, c, "lock"))
}

func TestOtherPeoplesMarksEndNothing(t *testing.T) {
	p := newPlace(t)
	h := expect.Lock(t, p.client(), "lock")
	for _, kind := range []string{"name", "session"} {
		p.do(http.MethodPatch, pathOf(p.only(kind)), object{"metadata": object{"labels": object{"team": "a"}, "annotations": object{"note": "b"}}})
	}
	expect.HandOff(t, h, expect.Queue(t, p.client(), "lock"))
}

func TestLeaseShowsNameAndHolder(t *testing.T) {
	p := newPlace(t)
	h := expect.Lock(t, p.client(coord.WithIdentity("first")), "Billing/Nightly Run")
	granted := expect.Queue(t, p.client(coord.WithIdentity("second")), "Billing/Nightly Run")
	l := p.only("name")
	if !strings.HasPrefix(l.Metadata.Name, "interlock-"+p.root+"-billing-nightly-run-") {
		t.Errorf("the Lease is called %s", l.Metadata.Name)
	}
	expect.Equal(t, "the holder", l.Spec.HolderIdentity, "first")
	expect.OK(t, h.Release())
	defer granted().Release()
	expect.Equal(t, "the next holder", p.only("name").Spec.HolderIdentity, "second")
}

// The holder's next read gives the label back, and with it an entry that others have seen go.
func TestUnlabelledEntryIsNotFoundAgain(t *testing.T) {
	p := newPlace(t)
	var stripped atomic.Pointer[kubeserver.Lease]
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPost || stripped.Load() != nil || len(p.leases("session")) == 0 {
			server.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r) // makes the name's Lease, which the client is not yet watching
		l := p.only("name")
		stripped.Store(&l)
		p.do(http.MethodPatch, pathOf(l), object{"metadata": object{"labels": nil}})
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	h := expect.Lock(t, c, "lock")
	first, err := strconv.ParseInt(stripped.Load().Metadata.ResourceVersion, 10, 64)
	expect.OK(t, err)
	if h.Token() != first*1000 { // the news overtook the answer, so Lock queued again
		expect.OK(t, h.Release())
	} else {
		expect.Lost(t, time.Second, h)
		expect.Is(t, h.Release(), coord.ErrLost)
	}
	expect.Succeeds(t, h, expect.Lock(t, p.client(), "lock"))
}
