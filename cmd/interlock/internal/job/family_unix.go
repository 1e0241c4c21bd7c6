//go:build unix

package job

import (
	"errors"
	"syscall"
	"time"
)

// A family is a job's process group and, where the system can tell, all other
// descendants of this process.
type family struct {
	leader      int // 0 if unknown
	leaderEnded bool
	status      syscall.WaitStatus // the leader's
	onStop      func(syscall.Signal)
}

// reap collects the children that have ended, and reports whether any are left.
func (f *family) reap() (left bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return err == nil
		case pid != f.leader:
		case status.Exited() || status.Signaled():
			f.leaderEnded, f.status = true, status
		case f.onStop != nil:
			f.onStop(status.StopSignal())
		}
	}
}

func (f *family) alive() bool { return f.reap() || signalGroup(f.leader, 0) }

func (f *family) signal(s syscall.Signal) {
	signalGroup(f.leader, s)
	for _, pid := range descendants() {
		if group, err := syscall.Getpgid(pid); err == nil && group != f.leader {
			_ = syscall.Kill(pid, s) // it may have ended since
		}
	}
}

// terminate sends TERM, and waits for up to grace.
func (f *family) terminate(grace time.Duration) {
	deadline := time.Now().Add(grace)
	if f.alive() {
		f.signal(syscall.SIGTERM)
	}
	for f.alive() && time.Now().Before(deadline) {
		time.Sleep(pollEvery)
	}
}

// kill returns once every process is dead, however long that takes.
func (f *family) kill() {
	for pause := pollEvery; f.alive(); pause = min(2*pause, time.Second) {
		f.signal(syscall.SIGKILL)
		time.Sleep(pause)
	}
}

// signalGroup reports whether the signal reached a process.
func signalGroup(leader int, s syscall.Signal) bool {
	return leader > 0 && syscall.Kill(-leader, s) == nil
}
