package job

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// GuardIfAsked does nothing: on Windows a job object is the guard.
func GuardIfAsked() {}

// RepeatInterrupt does nothing: a console sends Ctrl-C to all its processes.
func (Result) RepeatInterrupt() {}

// Notify catches the signals that end a wait. The job gets its own from the console.
func Notify() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	return signals
}

// Run runs the job while h is live, and returns once all its processes are
// dead. After a loss, the error is the hold's. A process calls it once.
func (j Job) Run(h Hold) (Result, error) {
	// Children are born into the outer object, which stays open until we end.
	if _, err := enclose(windows.CurrentProcess()); err != nil {
		return Result{}, err
	}
	cmd := &exec.Cmd{
		Path: j.Path, Args: j.Args, Env: j.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	if err := cmd.Start(); err != nil {
		return Result{}, &StartError{j.Args[0], err}
	}
	inner, err := resumeEnclosed(cmd.Process.Pid, h)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return Result{}, err
	}
	defer windows.CloseHandle(inner)

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the exit code says all
	}()
	select {
	case <-exited:
	case <-h.Context().Done():
	}
	for populated(inner) {
		_ = windows.TerminateJobObject(inner, 1)
		time.Sleep(pollEvery)
	}
	<-exited
	return Result{Code: cmd.ProcessState.ExitCode()}, h.Err()
}

// enclose puts a process in a new job object, whose processes die when it is closed.
func enclose(process windows.Handle) (windows.Handle, error) {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	object, err := windows.CreateJobObject(nil, nil)
	if err == nil {
		_, err = windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation,
			uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	}
	if err == nil {
		err = windows.AssignProcessToJobObject(object, process)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot make a job object: %w", err)
	}
	return object, nil
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// resumeEnclosed lets a suspended process run, in a job object of its own, if h is live.
func resumeEnclosed(pid int, h Hold) (windows.Handle, error) {
	const rights = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(rights, false, uint32(pid))
	if err != nil {
		return 0, err
	}
	defer windows.CloseHandle(process)
	object, err := enclose(process)
	if err != nil {
		return 0, err
	}
	if err := h.Err(); err != nil {
		return 0, err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return 0, windows.NTStatus(status)
	}
	return object, nil
}

// populated reports whether a job object may still have a process.
func populated(object windows.Handle) bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(object, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err != nil || accounting.active > 0
}
