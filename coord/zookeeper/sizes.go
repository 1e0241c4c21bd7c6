package zookeeper

import (
	"context"
	"slices"
	"sync"

	"github.com/interlock/interlock/internal/driver"
)

// A sizeCache spares semaphores a read for each grant. Every read at or below
// dir leaves a watch, and any event there empties the cache. The server sends an
// event before any answer that shows its cause, so the cache is causal. Names
// that were never resized share the one watch on dir.
type sizeCache struct {
	dir string

	mu      sync.Mutex
	current *sizes
}

// sizes is what has been read since the last event.
type sizes struct {
	listed  bool
	paths   []string // sorted
	records map[string]driver.Record
}

func (c *sizeCache) covers(path string) bool { return driver.Below(path, c.dir) }

func (c *sizeCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = &sizes{records: map[string]driver.Record{}}
}

// lookup returns the record at a path if it is known, and where to store it if not.
func (c *sizeCache) lookup(at string) (r driver.Record, known bool, into *sizes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, known = c.current.records[at]
	_, exists := slices.BinarySearch(c.current.paths, at)
	r.Data = slices.Clone(r.Data)
	return r, known || c.current.listed && !exists, c.current
}

func (s *session) getSize(ctx context.Context, at string) (driver.Record, error) {
	if err := s.link.await(ctx); err != nil {
		return driver.Record{}, err
	}
	c := s.sizes
	r, known, into := c.lookup(at)
	if known {
		return r, nil
	}
	return start(ctx, s.link, at, func() (r driver.Record, err error) {
		var paths []string
		err = s.readCausally(func() (err error) {
			paths, err = s.children(c.dir)
			for i, name := range paths {
				paths[i] = c.dir + "/" + name
			}
			if r = (driver.Record{}); err == nil && slices.Contains(paths, at) {
				r, err = s.readRecord(ctx, at)
			}
			return err
		})
		if err != nil {
			return r, err
		}
		slices.Sort(paths)
		c.mu.Lock()
		defer c.mu.Unlock()
		into.listed, into.paths = true, paths
		if r.Stamp != "" {
			into.records[at] = driver.Record{Stamp: r.Stamp, Data: slices.Clone(r.Data)}
		}
		return r, nil
	})
}
