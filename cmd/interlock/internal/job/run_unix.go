//go:build unix

package job

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Run runs the job while h is live, and returns once all its processes are
// dead. After a loss, the error is the hold's. A process calls it once.
func (j Job) Run(h Hold) (Result, error) {
	adoptOrphans()
	guard, orders, reports, err := j.startGuard()
	if err != nil {
		return Result{}, fmt.Errorf("cannot start the job's guard: %w", err)
	}
	defer reports.Close()
	signal.Ignore(syscall.SIGTTOU) // we take the terminal back from the background

	w := wrapper{Job: j, hold: h, orders: orders, tty: openTerminal()}
	defer w.tty.close()
	messages := receive(reports)
	result, err := w.attend(messages)
	_ = orders.Close()
	for range messages { // until the guard exits
	}
	_ = guard.Wait() // its reports have said all
	if errors.Is(err, errGuardDied) {
		(&family{leader: w.group}).kill()
	}
	return result, err
}

var errGuardDied = errors.New("the job was killed because its guard process died")

// startGuard returns the guard and our ends of the pipes to it. Its ends keep
// their numbers, so that they displace no file that the job should inherit.
func (j Job) startGuard() (guard *exec.Cmd, orders, reports *os.File, err error) {
	program, err := self()
	if err != nil {
		return nil, nil, nil, err
	}
	var down, up [2]int
	if err := errors.Join(syscall.Pipe(down[:]), syscall.Pipe(up[:])); err != nil {
		return nil, nil, nil, err
	}
	defer syscall.Close(down[0])
	defer syscall.Close(up[1])
	syscall.CloseOnExec(down[1])
	syscall.CloseOnExec(up[0])
	guard = &exec.Cmd{
		Path: program, Env: j.Env,
		Args:  append([]string{guardName, fmt.Sprintf(guardSettings, down[0], up[1], j.TTL), j.Path}, j.Args...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	return guard, os.NewFile(uintptr(down[1]), "orders"), os.NewFile(uintptr(up[0]), "reports"), guard.Start()
}

// A wrapper is the lock holder's side of a running job.
type wrapper struct {
	Job
	hold   Hold
	orders *os.File
	tty    *terminal
	group  int // the job's, once it has started

	passedInterrupt, passedStop bool
}

// attend serves the job until the guard says that it has ended.
func (w *wrapper) attend(reports <-chan message) (Result, error) {
	if _, ok := <-reports; !ok {
		return Result{}, errGuardDied
	}
	select {
	case s := <-w.Signals:
		return KilledBy(s), nil
	default:
	}
	if err := w.hold.Err(); err != nil {
		return Result{}, err
	}
	jobControl := make(chan os.Signal, 4)
	signal.Notify(jobControl, syscall.SIGTSTP, syscall.SIGWINCH)
	defer signal.Stop(jobControl)

	foreground := 0
	if w.tty.lent = interactive(); w.tty.lent {
		foreground = 1
	}
	send(w.orders, start, foreground)
	switch report, ok := <-reports; {
	case !ok:
		return Result{}, errGuardDied
	case report.Kind == failed:
		return Result{}, &StartError{w.Args[0], syscall.Errno(report.Value)}
	default:
		w.group = int(report.Value)
	}
	return w.follow(reports, jobControl)
}

func (w *wrapper) follow(reports <-chan message, jobControl <-chan os.Signal) (_ Result, err error) {
	beat := time.NewTicker(w.TTL / 20)
	defer beat.Stop()
	lost := w.hold.Context().Done()
	var overdue <-chan time.Time
	for {
		select {
		case <-beat.C:
			if w.hold.Err() == nil {
				send(w.orders, alive, 0)
			}
		case <-lost:
			lost, overdue, err = nil, time.After(termGrace(w.TTL)), w.hold.Err()
			send(w.orders, terminate, 0)
		case <-overdue: // in case the guard is held up
			signalGroup(w.group, syscall.SIGKILL)
		case s := <-w.Signals:
			w.pass(s)
		case s := <-jobControl:
			w.pass(s)
		case report, ok := <-reports:
			switch {
			case !ok:
				return Result{}, errGuardDied
			case report.Kind == stopped:
				w.jobStopped(syscall.Signal(report.Value))
			case report.Kind == unattended:
				err = ErrUnattended
			case report.Kind == ended:
				return w.result(syscall.WaitStatus(report.Value)), err
			}
		}
	}
}

func (w *wrapper) pass(s os.Signal) {
	w.passedInterrupt = w.passedInterrupt || s == syscall.SIGINT
	w.passedStop = w.passedStop || s == syscall.SIGTSTP
	signalGroup(w.group, s.(syscall.Signal))
}

// jobStopped makes the wrapper and the job look like one job to the shell. A
// job whose hold has ended meanwhile is never continued.
func (w *wrapper) jobStopped(by syscall.Signal) {
	wantsTerminal, hadTerminal := by == syscall.SIGTTIN || by == syscall.SIGTTOU, w.tty.lent
	switch {
	case wantsTerminal && !hadTerminal && !w.passedStop && w.tty.lend(w.group):
	case wantsTerminal || hadTerminal || w.passedStop:
		w.passedStop = false
		w.tty.reclaim()
		suspend(wantsTerminal || hadTerminal)
		if wantsTerminal || hadTerminal {
			w.tty.lend(w.group)
		}
	default:
		return // whoever stopped it will continue it
	}
	if w.hold.Err() == nil {
		signalGroup(w.group, syscall.SIGCONT)
	}
}

func (w *wrapper) result(status syscall.WaitStatus) Result {
	if !status.Signaled() {
		return Result{Code: status.ExitStatus()}
	}
	result := KilledBy(status.Signal())
	result.alone = w.tty.lent && !w.passedInterrupt
	return result
}
