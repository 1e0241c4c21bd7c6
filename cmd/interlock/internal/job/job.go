// Package job runs a command under a hold, so that none of its processes
// outlives the hold or the calling process.
package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Hold is the right to run.
type Hold interface {
	Context() context.Context
	Err() error
}

// A Job is a command, which inherits the caller's open files.
type Job struct {
	Path string   // from Find
	Args []string // including the command's name
	Env  []string
	// TTL is the hold's session lifetime. Loss is told at least TTL/6 ahead.
	TTL time.Duration
	// Signals are passed on to the job. They come from Notify.
	Signals <-chan os.Signal
}

// A Result says how a job ended.
type Result struct {
	// Code is its exit code, or 128 plus the signal that killed it.
	Code int

	signal os.Signal // nil if it exited
	alone  bool      // the terminal's signals went to the job and not to us
}

// Killed reports whether a signal ended the job.
func (r Result) Killed() bool { return r.signal != nil }

// ErrUnattended reports a job that was killed because its caller stood still.
var ErrUnattended = errors.New("interlock was suspended and could not renew it")

// A StartError says why a command cannot be run.
type StartError struct {
	Name string
	Err  error
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Name, e.Err) }

// Missing reports whether there is no such command.
func (e *StartError) Missing() bool {
	return errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist)
}

// Find returns the path of the command called name, or a *StartError.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", &StartError{name, errors.Unwrap(err)}
	}
	return path, nil
}

// pollEvery spaces out the checks for processes that have yet to die.
const pollEvery = 5 * time.Millisecond

// KilledBy is the result of a job that s killed, or kept from starting.
func KilledBy(s os.Signal) Result { return Result{Code: 128 + int(s.(syscall.Signal)), signal: s} }
