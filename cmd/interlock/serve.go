package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/internal/embedded"
)

func serveCommand() *cobra.Command {
	var listen, dir string
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Run a local store to try things on",
		Long: `Run a one-node etcd on loopback until interrupted. The other commands use it
when they are given no store. It has no login, so any local user can reach it.`,
		Example: `  interlock serve
  interlock serve --listen 127.0.0.1:4000 --data ./locks`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			addr, err := parseListen(listen)
			if err != nil {
				return err
			}
			if dir == "" {
				cache, err := os.UserCacheDir()
				if err != nil {
					return fmt.Errorf("%w; name a folder with --data", err)
				}
				dir = filepath.Join(cache, "interlock", fmt.Sprint("serve-", addr.Port()))
			}
			return serve(cmd.Context(), addr, dir)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", serveAddress, "the loopback `ADDR` to listen on; port 0 picks a free one")
	cmd.Flags().StringVar(&dir, "data", "", "the `DIR` that keeps the data (default: one per port in the user's cache folder)")
	return cmd
}

// parseListen reads "ip:port", "localhost:port", ":port" or "port".
func parseListen(text string) (netip.AddrPort, error) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	switch {
	case err != nil:
		return addr, fmt.Errorf("--listen %q is not an address such as %s", text, serveAddress)
	case !addr.Addr().IsLoopback():
		return addr, errors.New("--listen must be on loopback, as this store has no login; run a real one for other machines")
	}
	return addr, nil
}

func serve(ctx context.Context, addr netip.AddrPort, dir string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := embedded.Start(ctx, embedded.Config{Dir: dir, Listen: addr.String()})
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return exitf(exitUnavailable, "%v; stop the other server, or choose another --listen or --data", err)
	}
	defer server.Close()

	fmt.Printf("serving %s with its data in %s\n", server.URL(), printable(dir))
	if server.URL() != serveURL {
		fmt.Printf("in another terminal: export %s=%s\n", storeVariable, server.URL())
	}
	fmt.Println("try: interlock run demo -- sleep 30")
	select {
	case <-ctx.Done():
		stop() // a second signal ends a slow shutdown
		return nil
	case <-server.Stopped():
		return exitf(exitUnavailable, "the store failed; check the disk that holds %s", dir)
	}
}
