package shard

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"
)

// A member is one process of a set, as its latest note says.
type member struct {
	seniority int64    // lower for one that joined earlier
	shards    *big.Int // has a bit for each shard that it runs, or means to
}

const seniorityDigits = 13 // of an int64, in base 36

// note is what a member posts for the others to read.
func (m member) note() string {
	return fmt.Sprintf("%0*s%s", seniorityDigits, strconv.FormatInt(m.seniority, 36), m.shards.Text(36))
}

// parseMembers returns the members that notes tell of, eldest first. A later note of
// a member replaces an earlier one.
func parseMembers(notes []string) (members []member) {
	for _, note := range slices.Backward(notes) {
		cut := min(len(note), seniorityDigits)
		seniority, err := strconv.ParseInt(note[:cut], 36, 64)
		if shards, ok := new(big.Int).SetString(note[cut:], 36); ok && err == nil {
			members = append(members, member{seniority, shards})
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.seniority, b.seniority) })
	return slices.CompactFunc(members, func(a, b member) bool { return a.seniority == b.seniority })
}

// assign returns the shards that each of members, eldest first, should run.
//
// The eldest get one more than the rest, so a share never shrinks when someone leaves, nor
// grows when someone joins. Each keeps the lowest of its shards that fit its share, unless an
// elder has them. The others are dealt out in order. The result stays the same while the members
// adopt it one by one, so each can work it out for itself and nobody has to lead.
func assign(n int, members []member) []*big.Int {
	assigned, room := make([]*big.Int, len(members)), make([]int, len(members))
	for i := range members {
		if assigned[i], room[i] = new(big.Int), n/len(members); i < n%len(members) {
			room[i]++
		}
	}
	give := func(shard, i int) {
		assigned[i].SetBit(assigned[i], shard, 1)
		room[i]--
	}
	var free []int
	for shard := range n {
		keeper := 0
		for keeper < len(members) && (room[keeper] == 0 || members[keeper].shards.Bit(shard) == 0) {
			keeper++
		}
		if keeper < len(members) {
			give(shard, keeper)
		} else {
			free = append(free, shard)
		}
	}
	for i := range members {
		for ; room[i] > 0; free = free[1:] {
			give(free[0], i)
		}
	}
	return assigned
}
