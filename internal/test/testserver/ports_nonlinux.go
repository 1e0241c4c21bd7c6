//go:build !linux

package testserver

import "net"

// probePort fails if port is in use.
func probePort(port int) error {
	probe, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return probe.Close()
}
