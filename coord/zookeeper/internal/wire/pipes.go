package wire

import (
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
)

// A pipe is a request that others follow without waiting for its answer. The
// server answers a session in order, so they see its effect and cost no further
// round trip.
type pipe struct {
	op      int32
	path    string // the first in the request, and unique among open pipes
	instead []byte // if set, the request to send in its place, without length and ID
	listed  string // if set, the node whose children to ask for in place of those of path
	sent    func()
}

// Pipes are those that the socket looks out for.
type Pipes struct {
	// Go runs a request that follows another, on a goroutine of its own.
	Go func(func())

	byPath sync.Map
	named  atomic.Int64
}

// uniquePath returns a path that only identifies a request.
func (ps *Pipes) uniquePath() string { return testPath + strconv.FormatInt(ps.named.Add(1), 10) }

// Multi calls multi, which sends one whose first path is path, and the rest as soon as that is on the wire.
func (ps *Pipes) Multi(path string, multi func(), rest ...func()) {
	ps.run(pipe{op: opMulti, path: path}, multi, rest...)
}

// Children lists dir, and calls then as soon as that request is on the wire. Others may be
// listing dir too, so the library is given a path that tells this request from theirs.
func (ps *Pipes) Children(conn *zk.Conn, dir string, then func()) (names []string, err error) {
	path := ps.uniquePath()
	ps.run(pipe{op: opGetChildren, path: path, listed: dir}, func() { names, _, err = conn.Children(path) }, then)
	return names, err
}

// Sync sends a sync, and calls read as soon as that is on the wire.
func (ps *Pipes) Sync(conn *zk.Conn, read func()) (err error) {
	path := ps.uniquePath() // the server ignores it
	ps.run(pipe{op: opSync, path: path}, func() { _, err = conn.Sync(path) }, read)
	return err
}

// Create2 creates a node and returns its stat too, and calls then as soon as that is on the wire.
// The library lacks the request, so it is sent in place of a getData, whose answer has the same shape.
func (ps *Pipes) Create2(conn *zk.Conn, r *zk.CreateRequest, then func()) (created string, stat *zk.Stat, err error) {
	ps.run(pipe{op: opGetData, path: r.Path, instead: create2Request(r)}, func() {
		var data []byte
		data, stat, err = conn.Get(r.Path)
		created = string(data)
	}, then)
	return created, stat, err
}

// run calls first, which makes p's request, and the rest as soon as that is on the wire.
func (ps *Pipes) run(p pipe, first func(), rest ...func()) {
	if len(rest) == 0 && p.instead == nil {
		first()
		return
	}
	sent := make(chan struct{})
	p.sent = sync.OnceFunc(func() { close(sent) })
	ps.byPath.Store(p.path, &p)
	var wg sync.WaitGroup
	for _, f := range rest {
		wg.Add(1)
		ps.Go(func() { defer wg.Done(); <-sent; f() })
	}
	first()
	ps.byPath.Delete(p.path)
	p.sent()
	wg.Wait()
}

// find returns the pipe that a request starts, or nil.
func (ps *Pipes) find(op int32, path []byte) *pipe {
	found, _ := ps.byPath.Load(string(path))
	if p, ok := found.(*pipe); ok && p.op == op {
		return p
	}
	return nil
}
