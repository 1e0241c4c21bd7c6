package zookeeper

import (
	"context"
	"errors"
	"net/url"

	"github.com/go-zookeeper/zk"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) RecordNames(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	if space == driver.Barriers { // each is the node of its name
		return s.find(ctx, space, prefix)
	}
	dir := s.layout.recordDir(space)
	return call(ctx, s.link, dir, func() (names []string, _ error) {
		children, _, err := s.conn.Children(dir)
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, err
		}
		for _, child := range children {
			if name, err := url.PathUnescape("/" + child); err == nil && driver.Lists(name, prefix) {
				names = append(names, name)
			}
		}
		return names, nil
	})
}
