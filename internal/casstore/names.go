package casstore

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
)

func (s *Session) Names(ctx context.Context, prefix string) ([]string, error) {
	return s.namesWith(ctx, prefix, func(o Object) bool { return len(parse(o).entries) > 0 })
}

func (s *Session) RecordNames(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	return s.namesWith(ctx, prefix, func(o Object) bool { return o.Fields[stampPrefix+string(space)] != "" })
}

// namesWith returns the names at or below prefix whose documents have something.
func (s *Session) namesWith(ctx context.Context, prefix string, has func(Object) bool) ([]string, error) {
	objects, _, err := s.backend.List(ctx, true)
	var names []string
	for _, o := range objects {
		if name := o.Fields[nameField]; o.Kind == Document && driver.Lists(name, prefix) && has(o) {
			names = append(names, name)
		}
	}
	return names, err
}
