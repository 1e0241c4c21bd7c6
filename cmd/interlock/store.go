package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/consul"
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/memory"
	_ "github.com/interlock/interlock/coord/mysql"
	_ "github.com/interlock/interlock/coord/postgres"
	_ "github.com/interlock/interlock/coord/redis"
	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

const (
	storeVariable = "INTERLOCK_STORE"
	// serveAddress is not etcd's own port, so that a forgotten --store never
	// writes to a cluster that has other uses.
	serveAddress = "127.0.0.1:23790"
	serveURL     = "etcd://" + serveAddress

	requestTime = 10 * time.Second // for all that ls or break asks at once
	closeTime   = time.Second
)

// A storeFlag is the value of --store.
type storeFlag struct {
	url   string
	given bool
}

func (f *storeFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(f, "store", "the store's `URL` (default $"+storeVariable+", else "+serveURL+")")
}

// Set accepts anything, because the flag library would quote a bad URL.
func (f *storeFlag) Set(url string) error { f.url, f.given = url, true; return nil }
func (f *storeFlag) String() string       { return "" }
func (f *storeFlag) Type() string         { return "string" }

// resolve returns the store's URL, and what to do if the store does not answer.
func (f *storeFlag) resolve() (url, advice string) {
	if f.given {
		return f.url, "check the server and --store"
	}
	if url := os.Getenv(storeVariable); url != "" {
		return url, "check the server and $" + storeVariable
	}
	return serveURL, "start 'interlock serve', or name a store with --store or $" + storeVariable
}

func (f *storeFlag) open(ctx context.Context, opts ...coord.Option) (*coord.Client, error) {
	url, _ := f.resolve()
	c, err := coord.Open(ctx, url, opts...)
	if err != nil {
		return nil, f.failure(err)
	}
	if (*engine.Client)(c).Store().Location().Scheme == "mem" {
		say("warning: a mem:// store is private to this process, so its locks keep nobody out")
	}
	return c, nil
}

// failure gives an error of the store its exit code and advice.
func (f *storeFlag) failure(err error) error {
	if errors.Is(err, coord.ErrInvalid) {
		cause, _, _ := strings.Cut(explain(err), ", and import _") // advice for programmers
		return errors.New(cause)
	}
	_, advice := f.resolve()
	return exitf(exitUnavailable, "%s; %s", explain(err), advice)
}

// hangUp closes c without waiting long for a store that does not answer. What
// it leaves there expires with the session.
func hangUp(c *coord.Client) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = c.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTime):
	}
}

// parseName cleans a NAME argument with driver.CleanName or driver.CleanRoot.
func parseName(arg string, clean func(string) (string, error)) (string, error) {
	if strings.Contains(arg, "://") { // as a name, its password would be stored and shown
		return "", errors.New("NAME looks like a URL; give the store with --store URL")
	}
	return clean(arg)
}

func oneName(args []string) (string, error) {
	if len(args) != 1 {
		return "", fmt.Errorf("expected one lock NAME, got %d", len(args))
	}
	return parseName(args[0], driver.CleanName)
}

func target(c *coord.Client, name string) engine.Target {
	return engine.NewTarget((*engine.Client)(c), name)
}

// completeName offers the names in use for the first argument.
func (f *storeFlag) completeName(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	c, err := f.open(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer hangUp(c)
	names, _ := (*engine.Client)(c).Names(ctx, "") // on an error there is nothing to offer
	var offers []string
	for _, name := range names {
		if typed != "" && !strings.HasPrefix(typed, "/") {
			name = name[1:]
		}
		// Anyone may choose a name, and shells expand what they are offered.
		if strings.HasPrefix(name, typed) && plainName.MatchString(name) {
			offers = append(offers, name)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

var plainName = regexp.MustCompile(`^[\pL\pN/._-]+$`)
