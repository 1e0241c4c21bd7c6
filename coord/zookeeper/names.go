package zookeeper

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
)

const walkWidth = 32 // listings in flight

// Names walks the tree a level at a time. It skips what the login may not read.
func (s *session) Names(ctx context.Context, prefix string) ([]string, error) {
	return s.find(ctx, driver.Queue, prefix)
}

// find returns the names that have entries, or in the Barriers space those that may be set.
func (s *session) find(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	top := path.Join("/", s.layout.path(prefix))
	return call(ctx, s.link, top, func() ([]string, error) {
		w := walk{session: s, space: space, prefix: prefix, found: map[string]bool{}, next: []branch{{dir: top}}}
		err := s.readLatest(func() error { return w.run(ctx) })
		return slices.Collect(maps.Keys(w.found)), err
	})
}

type walk struct {
	*session
	space  driver.Space
	prefix string

	mu    sync.Mutex
	found map[string]bool
	next  []branch
}

type branch struct {
	dir string
	// isGate says that a sibling holds leases. Nothing else tells the gate of
	// another library's semaphore from a mutex that is called "locks".
	isGate bool
}

func (w *walk) run(ctx context.Context) error {
	for len(w.next) > 0 {
		level := w.next
		w.next = nil
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(walkWidth)
		for _, b := range level {
			g.Go(func() error { return w.visit(ctx, b) })
		}
		if err := g.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visit(ctx context.Context, b branch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	children, stat, err := w.conn.Children(b.dir)
	if err != nil && !errors.Is(err, zk.ErrNoNode) && !errors.Is(err, zk.ErrNoAuth) {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.space == driver.Barriers && err == nil && (stat.DataLength > 0 || stat.Cversion == 0) {
		w.add(b.dir)
	}
	parent, base := path.Dir(b.dir), path.Base(b.dir)
	for _, child := range children {
		switch n, isEntry := parseNode(child); {
		case !isEntry:
			dir := path.Join(b.dir, child)
			if child != reservedDir && dir != "/"+serverDir {
				w.next = append(w.next, branch{dir, child == gateDir && slices.Contains(children, leaseDir)})
			}
		case w.space != driver.Queue:
		case base == leaseDir && n.isLease(), base == gateDir && n.atGate() && (n.ours || b.isGate):
			w.add(parent)
		case n.inQueue():
			w.add(b.dir)
		}
	}
	return nil
}

func (w *walk) add(dir string) {
	if name, ok := w.layout.name(dir); ok && driver.Below(name, w.prefix) {
		w.found[name] = true
	}
}
