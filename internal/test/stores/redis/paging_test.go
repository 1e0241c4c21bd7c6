package redis_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

func idsOf(entries []driver.Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

// plant stores an entry as its owner's script would.
func (a admin) plant(name, id string, token int64, owner string) driver.Entry {
	a("zadd", locksKey, 0, fmt.Sprintf("e %s %016d %s data", name, token, id),
		0, fmt.Sprintf("i %s %s %016d %s", name, id, token, owner), 0, fmt.Sprintf("o %s %s %s", owner, name, id))
	return driver.Entry{ID: id, Token: token}
}

func TestAheadHoweverTokensAreSpread(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	s, _ := connect(t, documentedUser(c, do, ""), time.Minute)
	pager, _ := s.(driver.Pager)
	var all []driver.Entry
	for _, start := range []int64{1, 1e6, 1.8e15, 1.8e15 + 1e9} {
		for i := range int64(40) {
			all = append(all, do.plant("/q", fmt.Sprint("id", len(all)), start+i, "OWNER-60000000"))
		}
	}
	for _, n := range []int{0, 1, 9} {
		for i, e := range all {
			ahead, err := pager.Ahead(t.Context(), queue("/q"), e, n)
			expect.OK(t, err)
			if want := idsOf(all[max(i-n, 0):i]); !slices.Equal(idsOf(ahead), want) {
				t.Fatalf("the %d ahead of %s are %v, want %v", n, e.ID, idsOf(ahead), want)
			}
		}
	}
}

// A client of the first release announces no removal on the entry's own channel.
func TestNobodyDozesOnTheFirstRelease(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	s, heard := connect(t, c.URL(""), time.Minute)
	do.plant("/q", "new", 1, "NEW-60000000")
	do.plant("/q", "old", 2, "OLD")
	own := do.plant("/q", "own", 3, "OWN-60000000")
	pager, _ := s.(driver.Pager)
	ahead, err := pager.Ahead(t.Context(), queue("/q"), own, 2)
	expect.OK(t, err)
	expect.Equal(t, "entries to watch", idsOf(ahead), []string{"new"})

	for _, id := range []string{"new", "own"} {
		expect.OK(t, s.Watch(t.Context(), driver.Topic{Space: driver.Queue, Name: "/q", Entry: id}))
	}
	do("zremrangebylex", locksKey, "[i /q new ", "(i /q new!") // as when it expires that session
	reaper, _ := s.(driver.Reaper)
	_, err = reaper.Reap(t.Context())
	expect.OK(t, err)
	heard.next(t, "gone /q new")
	expect.Equal(t, "further news", len(heard), 0)
}
