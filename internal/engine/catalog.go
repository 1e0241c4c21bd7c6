package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/record"
)

var errNoCatalog = driver.Permanent(fmt.Errorf("%w: this store cannot list its records", errors.ErrUnsupported))

// Records yields the records at or below prefix, by name. An error is its last pair.
func (c *Client) Records(ctx context.Context, prefix string) iter.Seq2[record.Summary, error] {
	return func(yield func(record.Summary, error) bool) {
		topics, err := c.recordTopics(ctx, prefix)
		for batch := range slices.Chunk(topics, sideBySide) {
			var found []record.Summary
			if found, err = c.summarize(ctx, batch); err != nil {
				break
			}
			for _, r := range found {
				if !yield(r, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(record.Summary{}, err)
		}
	}
}

func (c *Client) recordTopics(ctx context.Context, prefix string) (topics []driver.Topic, _ error) {
	for _, space := range record.Spaces {
		names, err := c.names(ctx, prefix, func(store driver.Session, ctx context.Context, prefix string) ([]string, error) {
			catalog, ok := driver.As[driver.Catalog](store)
			if !ok {
				return nil, errNoCatalog
			}
			return catalog.RecordNames(ctx, space, prefix)
		})
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			topics = append(topics, driver.Topic{Space: space, Name: name})
		}
	}
	slices.SortStableFunc(topics, func(a, b driver.Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, nil
}

// summarize reads topics side by side, and returns the records that exist.
func (c *Client) summarize(ctx context.Context, topics []driver.Topic) ([]record.Summary, error) {
	found := make([]record.Summary, len(topics))
	var group errgroup.Group
	for i, t := range topics {
		group.Go(func() error {
			return c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
				r, exists, err := record.Summarize(ctx, store, t)
				if exists {
					found[i] = r
				}
				return err
			})
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(found, func(r record.Summary) bool { return r.Name == "" }), err
}
