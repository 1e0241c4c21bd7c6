package redis

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

// perPage bounds how long one script keeps the server busy.
const perPage = 500

func (s *session) entries(ctx context.Context, operation string, args ...any) ([]driver.Entry, error) {
	members, err := s.run(ctx, operation, args...)
	if err != nil {
		return nil, err
	}
	return parseEntries(members)
}

func (s *session) List(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
	return s.Page(ctx, t, driver.Range{})
}

func (s *session) Page(ctx context.Context, t driver.Topic, r driver.Range) ([]driver.Entry, error) {
	return s.entries(ctx, "list", page{escape(t.Name), r}.appendTo(nil)...)
}

// A page is a part of the queue with an escaped name.
type page struct {
	name string
	driver.Range
}

// appendTo adds the script's arguments for p: the name, the lowest token and the limit.
func (p page) appendTo(args []any) []any {
	lowest := ""
	if p.After > 0 {
		lowest = digits(p.After + 1)
	}
	return append(args, p.name, lowest, cmp.Or(p.Limit, -1))
}

func (s *session) Ahead(ctx context.Context, t driver.Topic, e driver.Entry, n int) ([]driver.Entry, error) {
	entries, err := s.entries(ctx, "ahead", escape(t.Name), e.ID, n)
	for i := range entries {
		entries[i].Data = nil
	}
	return entries, err
}

func (s *session) Read(ctx context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	entries, err := s.entries(ctx, "read", escape(t.Name), e.ID)
	switch {
	case err != nil:
		return driver.Entry{}, err
	case len(entries) != 1:
		return driver.Entry{}, errDamaged
	}
	return entries[0], nil
}

func (s *session) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	_, err := s.run(ctx, "rewrite", escape(t.Name), e.ID, data, e.Data != nil, e.Data)
	return err
}

func (s *session) Owned(ctx context.Context) (map[driver.Topic][]string, error) {
	owned := map[driver.Topic][]string{}
	for cursor := ""; ; {
		page, err := s.run(ctx, "owned", cursor, perPage)
		if err != nil {
			return nil, err
		}
		for _, cursor = range page {
			escaped, id, _ := strings.Cut(cursor, " ")
			if name, err := url.QueryUnescape(escaped); err == nil {
				t := driver.Topic{Space: driver.Queue, Name: name}
				owned[t] = append(owned[t], id)
			}
		}
		if len(page) < perPage {
			return owned, nil
		}
	}
}

func (s *session) Names(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for cursor := ""; ; {
		page, err := s.run(ctx, "names", escape(prefix), cursor, perPage)
		if err != nil {
			return nil, err
		}
		for _, cursor = range page {
			if name, err := url.QueryUnescape(cursor); err == nil && driver.Below(name, prefix) {
				names = append(names, name)
			}
		}
		if len(page) < perPage {
			return names, nil
		}
	}
}
