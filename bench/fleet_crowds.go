package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/once"
)

// together runs n calls at once, and returns how long they took.
func together(n int, call func(i int) error) (time.Duration, error) {
	var group errgroup.Group
	begun := time.Now()
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	err := group.Wait()
	return time.Since(begun), err
}

func fly(ctx context.Context, c *coord.Client, p part) error {
	_, err := together(p.Count, func(int) error {
		_, err := once.Flight(ctx, c, p.Name, func(ctx context.Context) (int, error) {
			say("run", 0)
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				say("cancelled", 0)
			}
			return 0, ctx.Err()
		})
		return err
	})
	say("done", 0)
	return err
}

func oneFlight(st *stage) (rows [][]string) {
	for _, cancels := range []bool{false, true} {
		processes := make([]*process, st.size(10))
		for i := range processes {
			processes[i] = st.spawn(part{Role: "flight", Name: "/flight", Count: 100})
		}
		for _, p := range processes {
			p.begin()
		}
		last, runs, done := map[string]time.Time{}, 0, 0
		for done < len(processes) && st.ctx.Err() == nil {
			e, _ := st.next(time.Minute)
			switch last[e.Word] = e.At; e.Word {
			case "done":
				done++
			case "run":
				if runs++; runs == 1 && cancels {
					time.Sleep(500 * time.Millisecond)
					e.from.stop()
				}
			}
		}
		if cancels {
			rows = append(rows, row("The same, with the runner cancelled", "%d runs, the second %s later", runs, millis(last["run"].Sub(last["cancelled"]))))
		} else {
			rows = append(rows, row(fmt.Sprintf("Flight, %d callers in %d processes", 100*len(processes), len(processes)), "%d run", runs))
		}
	}
	return rows
}

func largeGather(st *stage) [][]string {
	clients, parties := st.clients(st.size(50)), st.size(500)
	took, err := together(parties, func(i int) error {
		_, err := barrier.Gather(st.ctx, clients[i%len(clients)], "/gather", parties, i)
		return err
	})
	st.ok(err)
	return [][]string{row(fmt.Sprintf("Gather, %d parties in %d clients", parties, len(clients)), "%s", millis(took))}
}

func crowdedMutex(st *stage) (rows [][]string) {
	clients, grants := st.clients(st.size(500)), st.size(1000)
	for _, n := range []int{max(len(clients)/10, 1), len(clients)} {
		took, err := together(n, func(i int) (err error) {
			for range grants / n {
				err = errors.Join(err, mutex.New(clients[i], "/crowd").Do(st.ctx, func(context.Context) error { return nil }))
			}
			return err
		})
		st.ok(err)
		rows = append(rows, row(fmt.Sprintf("One mutex, %d clients", n), "%s grants a second", figure(float64(grants/n*n)/took.Seconds())))
	}
	return rows
}
