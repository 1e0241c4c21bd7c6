package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/interlock/interlock/internal/driver"
)

// A model is a fair lock as a textbook has it: a set of holders, and a line
// whose head gets in whenever it fits beside them.
type model struct {
	capacity      int
	holders, line []*role
}

func (m *model) cost(r *role) int {
	switch r.kind {
	case driver.Reader:
		return 1
	case driver.Permit:
		return r.weight
	}
	return m.capacity
}

func (m *model) settle() {
	used := 0
	for _, r := range m.holders {
		used += m.cost(r)
	}
	for len(m.line) > 0 && used+m.cost(m.line[0]) <= m.capacity {
		used += m.cost(m.line[0])
		m.holders, m.line = append(m.holders, m.line[0]), m.line[1:]
	}
}

func TestGrantRulesMatchTheModel(t *testing.T) {
	const size, plenty = 5, 1000
	for name, tc := range map[string]struct {
		capacity int
		arrival  func(*rand.Rand) role
	}{
		"mutex":    {1, func(*rand.Rand) role { return role{kind: driver.Mutex} }},
		"election": {1, func(*rand.Rand) role { return role{kind: driver.Candidate} }},
		"rwmutex": {plenty, func(r *rand.Rand) role {
			return role{kind: []driver.Kind{driver.Reader, driver.Reader, driver.Writer}[r.IntN(3)]}
		}},
		"semaphore": {size, func(r *rand.Rand) role { return role{kind: driver.Permit, weight: 1 + r.IntN(size), size: size} }},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(200) {
				random := rand.New(rand.NewPCG(seed, 0))
				m := model{capacity: tc.capacity}
				var queue []*role
				for step := range 100 {
					switch n := random.IntN(10); {
					case n < 5 || len(queue) == 0:
						r := new(tc.arrival(random))
						queue, m.line = append(queue, r), append(m.line, r)
					case n == 5 && queue[0].kind == driver.Writer:
						queue[0].kind = driver.Reader // a downgrade
					default: // a holder releases or a waiter gives up
						leaver := queue[random.IntN(len(queue))]
						for _, list := range []*[]*role{&queue, &m.holders, &m.line} {
							*list = slices.DeleteFunc(*list, func(r *role) bool { return r == leaver })
						}
					}
					m.settle()

					var ahead tally
					for i, r := range queue {
						if got, want := ahead.admits(*r, r.limit(0)), slices.Contains(m.holders, r); got != want {
							t.Fatalf("seed %d, step %d: entry %d (%+v) admitted: %v, in the model: %v", seed, step, i, *r, got, want)
						}
						ahead.add(*r)
					}
				}
			}
		})
	}
}
