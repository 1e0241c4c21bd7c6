package shard

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/interlock/interlock/internal/test/expect"
)

// A fleet is members that have adopted their shares, unless a test says otherwise.
type fleet struct {
	n       int
	members []member
	joined  int64
}

func (f *fleet) join() {
	f.joined++
	f.members = append(f.members, member{f.joined, new(big.Int)})
}

// settle has the members adopt their shares one by one, through their notes, and returns
// how many shards changed owners.
func (f *fleet) settle(t *testing.T, random *rand.Rand) (moved int64) {
	t.Helper()
	want := assign(f.n, f.members)
	for _, i := range random.Perm(len(f.members)) {
		var notes []string
		for _, j := range random.Perm(len(f.members)) {
			notes = append(notes, f.members[j].note())
		}
		share := assign(f.n, parseMembers(notes))[i]
		if share.Cmp(want[i]) != 0 {
			t.Fatalf("the share of member %d changed while the others adopted theirs", i)
		}
		moved += ones(new(big.Int).AndNot(share, f.members[i].shards))
		f.members[i].shards = share
	}
	f.check(t)
	return moved
}

// check wants each shard to have one owner, and counts that differ by one at most.
func (f *fleet) check(t *testing.T) {
	t.Helper()
	all, counts, total := new(big.Int), []int64{}, int64(0)
	for _, m := range f.members {
		all.Or(all, m.shards)
		counts, total = append(counts, ones(m.shards)), total+ones(m.shards)
	}
	if n := int64(f.n); ones(all) != n || all.BitLen() != f.n || total != n || slices.Max(counts)-slices.Min(counts) > 1 {
		t.Fatalf("%d shards are shared as %v, and %d have an owner", f.n, counts, ones(all))
	}
}

// fewestMoves works out the least that any balanced assignment needs: those who have most keep most.
func (f *fleet) fewestMoves() int64 {
	var counts []int64
	for _, m := range f.members {
		counts = append(counts, ones(m.shards))
	}
	slices.Sort(counts)
	moves := int64(f.n)
	for i, count := range counts {
		moves -= min(count, int64((f.n+i)/len(counts)))
	}
	return moves
}

func TestTenMembersBecomeEleven(t *testing.T) {
	f, random := &fleet{n: 256}, rand.New(rand.NewPCG(1, 1))
	for range 10 {
		f.join()
	}
	f.settle(t, random)
	f.join()
	expect.Equal(t, "the moves", f.settle(t, random), 23)
}

func TestTheFewestShardsMove(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		f := &fleet{n: 1 + random.IntN(100)}
		for range 12 {
			for range 1 + random.IntN(3) {
				if i := random.IntN(5 + len(f.members)); i < len(f.members) && len(f.members) > 1 {
					f.members = slices.Delete(f.members, i, i+1)
				} else {
					f.join()
				}
			}
			if want := f.fewestMoves(); f.settle(t, random) != want {
				t.Fatalf("seed %d: more than %d shards moved", seed, want)
			}
		}
	}
}

// Members that saw different rosters may have notes that overlap or leave gaps.
func TestAnyNotesSettle(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 3))
		f := &fleet{n: 1 + random.IntN(64)}
		for range 1 + random.IntN(8) {
			f.join()
			f.members[f.joined-1].shards.SetUint64(random.Uint64() & random.Uint64() >> (64 - f.n))
		}
		for turns, calm := 0, 0; calm < len(f.members); turns++ {
			i := turns % len(f.members)
			share := assign(f.n, f.members)[i]
			if calm++; share.Cmp(f.members[i].shards) != 0 {
				f.members[i].shards, calm = share, 0
			}
			if turns > 3*len(f.members)*len(f.members) {
				t.Fatalf("seed %d: the members do not settle", seed)
			}
		}
		f.check(t)
	}
}

// These are stored formats, and Of is promised never to change.
func TestStoredForms(t *testing.T) {
	expect.Equal(t, "a note", member{37, big.NewInt(0b100101)}.note(), "000000000001111")
	expect.Equal(t, "the members", len(parseMembers([]string{"", "x", "000000000001111", "00000000000110"})), 1)
	s := New(nil, "set", 4096)
	expect.Equal(t, "the shards", []int{s.Of(""), s.Of("abc"), New(nil, "set", 7).Of("abc"), New(nil, "set", 0).Of("abc")}, []int{0xc14, 0xfea, 0xba7816bf8f01cfea % 7, -1})
	all := new(big.Int).Lsh(big.NewInt(1), maxShards)
	label := (&runner{Set: s}).label()
	if label.Note = (member{1 << 62, all.Sub(all, big.NewInt(1))}).note(); len(label.NewID()) > 1024 {
		t.Errorf("the longest note makes an ID of %d bytes", len(label.NewID()))
	}
}
