package testserver

import (
	"errors"
	"net"
	"syscall"
)

// probePort fails if port is in use. It shuts its listener down, since a closed
// one lives on in any child process that is between its fork and its exec.
func probePort(port int) error {
	probe, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return err
	}
	raw, err := probe.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	return errors.Join(err, probe.Close())
}
