package countdown

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/record"
)

// recentIDs is how many ids a latch keeps in its own record, and about how many a bucket gets.
const recentIDs = 32

// buckets are the records to which a latch's older ids move, so that a count costs the
// same however many came before. An id is in its bucket before it leaves the latch. So
// whoever reads the latch and then the bucket finds every id that was counted.
type buckets struct {
	latch engine.Cell
	n     uint32
}

// A bucket has ids of one life of its latch. Those of an earlier life count for nothing.
type bucket struct {
	Life string   `json:"life"`
	IDs  []string `json:"ids"`
}

func (l *Latch) buckets(count int) buckets {
	return buckets{l.cell, uint32(min(count, maxIDs)/recentIDs + 1)} //nolint:gosec // it is small
}

func (bs buckets) indexOf(digest string) uint32 { return crc32.ChecksumIEEE([]byte(digest)) % bs.n }

func (bs buckets) cell(index uint32) engine.Cell {
	name := sha256.Sum256([]byte(bs.latch.Name))
	return engine.NewTarget(bs.latch.Client, fmt.Sprintf("/.interlock-ids/%x/%d", name[:16], index)).Cell(record.IDs)
}

func parseBucket(state record.State, err error) (b bucket, _ error) {
	if err == nil && state.Exists && json.Unmarshal(state.Data, &b) != nil {
		err = fmt.Errorf("%w: the stored ids of the latch are not readable", coord.ErrMismatch)
	}
	return b, err
}

func (bs buckets) have(ctx context.Context, life, digest string) (bool, error) {
	b, err := parseBucket(bs.cell(bs.indexOf(digest)).Load(ctx))
	return b.Life == life && slices.Contains(b.IDs, digest), err
}

// add stores digests that were counted in the given life, unless that is over.
func (bs buckets) add(ctx context.Context, life string, digests []string) error {
	return bs.each(func(index uint32) error {
		mine := slices.DeleteFunc(slices.Clone(digests), func(d string) bool { return bs.indexOf(d) != index })
		if len(mine) == 0 {
			return nil
		}
		for {
			err := bs.cell(index).Update(ctx, nil, func(old record.State) ([]byte, error) { return bs.merge(ctx, old, bucket{life, mine}) })
			if !errors.Is(err, coord.ErrUnknown) { // which the caller would take for its count's
				return err
			}
		}
	})
}

func (bs buckets) merge(ctx context.Context, old record.State, more bucket) ([]byte, error) {
	b, err := parseBucket(old, nil)
	if err != nil {
		return nil, err
	}
	if old.Exists && b.Life != more.Life { // it may be of a later life, and must then stay
		if over, err := bs.over(ctx, more.Life); over || err != nil {
			return nil, cmp.Or(err, record.ErrUnchanged)
		}
		b.IDs = nil
	}
	more.IDs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.IDs, more.IDs))))
	if len(more.IDs) == len(b.IDs) {
		return nil, record.ErrUnchanged
	}
	return json.Marshal(more)
}

// over reports whether a life of the latch needs its ids no more.
func (bs buckets) over(ctx context.Context, life string) (bool, error) {
	now, err := bs.latch.Load(ctx)
	if err != nil || now.Life != life {
		return err == nil, err
	}
	r, err := parse(now)
	return err == nil && r.Left == 0, err
}

// sweep removes the buckets of lives that are over.
func (bs buckets) sweep(ctx context.Context) error {
	return bs.each(func(index uint32) error {
		return bs.cell(index).DeleteIf(ctx, nil, func(old record.State) (bool, error) {
			b, _ := parseBucket(old, nil) // one that is unreadable is of no life
			if b.Life == "" {
				return true, nil
			}
			return bs.over(ctx, b.Life)
		})
	})
}

func (bs buckets) each(fn func(index uint32) error) error {
	var group errgroup.Group
	group.SetLimit(recentIDs)
	for index := range bs.n {
		group.Go(func() error { return fn(index) })
	}
	return group.Wait()
}
