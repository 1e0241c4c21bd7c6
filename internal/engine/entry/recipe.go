package entry

import (
	"slices"

	"github.com/interlock/interlock/internal/driver"
)

// A Recipe is a family of entries or records that work together under one name.
type Recipe string

// The recipes.
const (
	Mutex     Recipe = "mutex"
	RWMutex   Recipe = "rwmutex"
	Semaphore Recipe = "semaphore"
	MultiLock Recipe = "multilock"
	Leader    Recipe = "leader"
	Barrier   Recipe = "barrier"
	Double    Recipe = "double barrier"
	Countdown Recipe = "countdown"
	Group     Recipe = "group"
	Shard     Recipe = "shard set"
	Claim     Recipe = "shard claim"
	Once      Recipe = "once"
	Flight    Recipe = "flight"
	Cron      Recipe = "cron"
)

// Package returns the name of the recipe's package.
func (r Recipe) Package() string {
	switch r {
	case Double:
		return string(Barrier)
	case Shard, Claim:
		return "shard"
	case Flight:
		return string(Once)
	default:
		return string(r)
	}
}

// These recipes have no kind of their own. Their labels have a code in place of the size,
// which is over that of any semaphore or barrier. So a client that does not know the
// recipe finds that it disagrees with the entry.
var coded = [...]Recipe{Group, Shard, Claim, Once, Flight, Cron}

const firstCode = 9001

// Label returns a label for one of those recipes. class is from 1 to 4096, and only the
// readers of a Shard or a Claim differ in it: see [Role.Conflicts].
func (r Recipe) Label(kind driver.Kind, class int) driver.Label {
	return driver.Label{Kind: kind, Weight: class, Size: firstCode + slices.Index(coded[:], r)}
}

// Reenters reports whether an acquire in r shares a hold that its context has, or is refused for it.
func (r Recipe) Reenters() bool { return r != Semaphore && r != Group && r != Shard && r != Claim }

// Answers reports whether a holder in r may end a wait by leaving an [AnswerError] in its entry.
func (r Recipe) Answers() bool { return r == Once || r == Flight }
