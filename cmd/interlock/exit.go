package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// The command's own exit codes, after sysexits.h and the shell.
const (
	exitAtRisk      = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitSystem      = 71
	exitBusy        = 75
	exitLost        = 76
	exitUnsafe      = 78
	exitCannotRun   = 126
	exitNotFound    = 127
)

// An exitError ends the command with a code, and a message unless that is empty.
// Any other error is a mistake in the command line.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

func exitf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Sprintf(format, args...)}
}

// report prints err on one line and returns its exit code.
func report(cmd *cobra.Command, err error) int {
	signal.Ignore(syscall.SIGPIPE) // the code matters more than a message that nobody reads
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		cause := strings.Join(strings.Fields(redact(explain(err), os.Args)), " ")
		exit = &exitError{exitUsage, fmt.Sprintf("%s; see '%s --help'", cause, cmd.CommandPath())}
	}
	if exit.message != "" {
		say("%s", exit.message)
	}
	return exit.code
}

// forProgrammers matches the library's prefix, and its advice on imports and options.
var forProgrammers = regexp.MustCompile(`^interlock: |, and import _ .*| or pass coord\.\w+\(\)`)

// explain returns the text of an error for the command's users.
func explain(err error) string { return forProgrammers.ReplaceAllString(err.Error(), "") }

// say prints one line for the user, on stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "interlock:", printable(redact(fmt.Sprintf(format, args...), os.Args)))
}
