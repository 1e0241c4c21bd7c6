package testserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Servers get ports below the range that kernels give to outgoing connections,
// so a port is still free when its server restarts. To keep other test
// processes off it meanwhile, its owner listens on the port portCount higher.
const (
	firstPort = 12000
	portCount = 10000
)

// ReservePort returns a loopback port that stays free for the caller until release.
func ReservePort() (port int, release func(), err error) {
	for range 200 {
		port = firstPort + rand.N(portCount)
		marker, markerErr := net.Listen("tcp", Loopback(port+portCount))
		if err = markerErr; err != nil {
			continue
		}
		release = func() { _ = marker.Close() }
		if err = probePort(port); err == nil {
			return port, release, nil
		}
		release()
	}
	return 0, nil, errors.Join(errors.New("no free loopback port"), err)
}

// Ports reserves n loopback ports until Close.
func (c *Cluster) Ports(n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		port, release, err := ReservePort()
		if err != nil {
			return nil, err
		}
		ports[i] = port
		c.OnClose(release)
	}
	return ports, nil
}

// Loopback returns "127.0.0.1:port".
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
