package sqlstore

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/interlock/interlock/internal/driver"
)

var lock = driver.Topic{Space: driver.Queue, Name: "/orders/42"}

func TestKeysAreStable(t *testing.T) {
	const want = "57d95a26474590d65e633d7d07d0cd4a0b07b45e73e8d300ceb6888de6b6467f"
	if key := KeyOf(lock); hex.EncodeToString(key[:]) != want || fmt.Sprintf("%02x", key.Stripe()) != want[:2] {
		t.Fatalf("got the key %x in stripe %d", key, key.Stripe())
	}
}

// A model is a queue, and an engine that believes what it reads and is told.
type model struct {
	driver.Events // the rest are never called

	t         *testing.T
	stored    map[string]version
	drawn     int64
	removedAt map[string]int // the order of removals
	believed  map[string]version
	told      map[string]bool // removed
	doubted   map[string]bool
}

func (m *model) Changed(driver.Topic)                {}
func (m *model) Rewritten(t driver.Topic, id string) { m.Doubt(t, id) }

func (m *model) Doubt(_ driver.Topic, id string) {
	if m.doubted[id] = true; id == "" {
		clear(m.believed)
	}
}

func (m *model) Removed(_ driver.Topic, ids ...string) {
	latest := 0
	for _, id := range ids {
		if m.removedAt[id] == 0 {
			m.t.Fatalf("entry %s is live, yet reported as removed", id)
		}
		latest, m.told[id] = max(latest, m.removedAt[id]), true
	}
	for id := range m.believed {
		if at := m.removedAt[id]; at != 0 && at < latest && !m.told[id] {
			m.t.Fatalf("the removal of %v was reported before the earlier one of %s", ids, id)
		}
	}
}

func (m *model) write(random *rand.Rand) {
	id := fmt.Sprint(m.drawn - random.Int64N(4))
	v, live := m.stored[id]
	switch {
	case !live:
		m.drawn++
		m.stored[fmt.Sprint(m.drawn)] = version{token: m.drawn}
	case random.IntN(3) == 0:
		m.stored[id] = version{v.token, v.revision + 1}
	default:
		delete(m.stored, id)
		m.removedAt[id] = len(m.removedAt) + 1
	}
}

// snapshot marks the queue as the servers do.
func (m *model) snapshot() *snapshot {
	var highest, revisions int64
	for _, v := range m.stored {
		highest, revisions = max(highest, v.token), revisions+v.revision
	}
	return &snapshot{mark: fmt.Sprint(len(m.stored), highest, revisions), horizon: m.drawn, versions: maps.Clone(m.stored)}
}

// Polls and reads are sent, served and answered in any order, among writes.
func TestViewReportsEveryRemovalInOrder(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &model{
			t: t, stored: map[string]version{}, removedAt: map[string]int{},
			believed: map[string]version{}, told: map[string]bool{}, doubted: map[string]bool{},
		}
		v := &view{topic: lock, mark: unsure, entries: map[string]sighting{}}
		var (
			polls    uint64
			asked    string
			answer   *snapshot
			phase    int
			reads    [2]map[string]version
			outdated [2]bool // by a doubt, so that the engine reads again
		)
		advancePoll := func() {
			switch phase++; phase % 3 {
			case 1:
				polls, asked = polls+1, v.mark
			case 2:
				answer = m.snapshot()
			default:
				if answer.mark != asked {
					v.polled(answer, polls, m)
				}
			}
		}
		for range 80 {
			switch step := random.IntN(6); {
			case step >= 4:
				m.write(random)
			case step >= 2 && phase%3 == 2 && random.IntN(5) == 0: // the poll fails
				phase++
				v.forget(m)
				outdated = [2]bool{reads[0] != nil, reads[1] != nil}
			case step >= 2:
				advancePoll()
			case reads[step] == nil:
				reads[step] = maps.Clone(m.stored)
			default:
				if v.listed(reads[step], polls, m); !outdated[step] {
					maps.Copy(m.believed, reads[step])
				}
				reads[step], outdated[step] = nil, false
			}
		}
		for range 6 {
			advancePoll()
		}
		for id, believed := range m.believed {
			if now, live := m.stored[id]; !live && !m.told[id] || live && now != believed && !m.doubted[id] {
				t.Fatalf("seed %d: the change of entry %s was never reported", seed, id)
			}
		}
		if len(v.entries) != len(m.stored) || v.mark == unsure {
			t.Fatalf("seed %d: the view keeps %d entries of %d, with the mark %q", seed, len(v.entries), len(m.stored), v.mark)
		}
	}
}

func TestViewReportsAnEntryLostInAFailover(t *testing.T) {
	m := &model{t: t, removedAt: map[string]int{"lost": 1}, told: map[string]bool{}}
	v := &view{topic: lock, mark: unsure, entries: map[string]sighting{}}
	v.listed(map[string]version{"lost": {token: 9}}, 1, m)
	if v.polled(&snapshot{horizon: 5}, 2, m); !m.told["lost"] {
		t.Fatal("the entry was not reported")
	}
}
