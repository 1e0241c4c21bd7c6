//go:build unix

package job

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// guardName is the guard's argv[0]. Its arguments are its settings, the job's
// path and the job's arguments.
const (
	guardName     = "interlock-guard"
	guardSettings = "orders=%d reports=%d ttl=%d"
)

// GuardIfAsked does not return in a process that Run started as a guard. It
// must be the first call in main.
func GuardIfAsked() {
	if os.Args[0] != guardName || len(os.Args) < 4 {
		return
	}
	var orders, reports int
	var ttl time.Duration
	if _, err := fmt.Sscanf(os.Args[1], guardSettings, &orders, &reports, &ttl); err != nil {
		return
	}
	syscall.CloseOnExec(orders)
	syscall.CloseOnExec(reports)
	Notify() // a service manager signals every process, and the guard must be the last to go
	adoptOrphans()

	g := guard{orders: receive(os.NewFile(uintptr(orders), "orders")), reports: os.NewFile(uintptr(reports), "reports"), ttl: ttl}
	g.run(os.Args[2], os.Args[3:])
	os.Exit(0)
}

type guard struct {
	orders  <-chan message
	reports *os.File
	ttl     time.Duration
}

func (g guard) run(path string, args []string) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGCHLD)
	send(g.reports, ready, 0)
	order, ok := <-g.orders
	if !ok {
		return
	}
	attr := &syscall.SysProcAttr{Setpgid: true, Foreground: order.Value == 1, Ctty: syscall.Stdin}
	dieWithParent(attr)
	pid, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		send(g.reports, failed, int(errno))
		return
	}
	send(g.reports, started, pid)

	f := family{leader: pid, onStop: func(s syscall.Signal) { send(g.reports, stopped, int(s)) }}
	if polite := g.watch(&f, changes); polite {
		f.terminate(termGrace(g.ttl))
	}
	f.kill()
	send(g.reports, ended, int(f.status))
}

// watch returns when the job must end, and whether there is time to ask it to.
func (g guard) watch(f *family, changes <-chan os.Signal) (polite bool) {
	silence := time.NewTimer(silenceLimit(g.ttl))
	for !f.leaderEnded {
		select {
		case <-changes:
			f.reap()
		case order, ok := <-g.orders:
			if !ok || order.Kind == terminate {
				return ok
			}
			silence.Reset(silenceLimit(g.ttl))
		case <-silence.C:
			send(g.reports, unattended, 0)
			return false
		}
	}
	return true
}
