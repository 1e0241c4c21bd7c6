//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A terminal is the controlling terminal. Without one, every request fails harmlessly.
type terminal struct {
	fd   int
	lent bool // the job is in the foreground in our place
}

func openTerminal() *terminal {
	fd, _ := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	return &terminal{fd: fd}
}

func (t *terminal) close() {
	t.reclaim()
	_ = unix.Close(t.fd)
}

// inForeground reports whether fd is the controlling terminal and our group has it.
func inForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// interactive reports whether a job gets the terminal before it asks for it. In
// a pipeline it does not, as a pager may be using it.
func interactive() bool { return inForeground(syscall.Stdin) && inForeground(syscall.Stdout) }

// lend puts a group in the foreground, if we are there, and reports whether it did.
func (t *terminal) lend(group int) bool {
	t.lent = inForeground(t.fd) && unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
	return t.lent
}

func (t *terminal) reclaim() {
	if t.lent {
		t.lent = false
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, syscall.Getpgrp()) // fails after a hang-up
	}
}

// suspend stops this process, or its whole group, until a shell continues it.
// It uses TTIN because TSTP is caught, and because the system discards TTIN,
// unlike STOP, where there is no shell to continue us.
func suspend(wholeGroup bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	raise(syscall.SIGTTIN, wholeGroup)
	select {
	case <-continued:
	case <-time.After(250 * time.Millisecond):
	}
}

// RepeatInterrupt ends this process by SIGINT if r looks like the work of Ctrl-C.
// A calling script stops only if it got that signal too and its child died of it.
func (r Result) RepeatInterrupt() {
	if r.signal != syscall.SIGINT {
		return
	}
	tty := openTerminal()
	defer tty.close()
	if inForeground(tty.fd) {
		signal.Reset(syscall.SIGINT)
		raise(syscall.SIGINT, r.alone)
		time.Sleep(time.Second) // the signal ends this process first
	}
}

func raise(s syscall.Signal, wholeGroup bool) {
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	_ = syscall.Kill(target, s)
}
