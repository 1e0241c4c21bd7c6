package consul

import (
	"context"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) RecordNames(ctx context.Context, space driver.Space, prefix string) (names []string, _ error) {
	var keys []string
	err := s.call(ctx, func(ctx context.Context, c *api.Client) (err error) {
		var meta *api.QueryMeta
		keys, meta, err = c.KV().Keys(s.layout.below(space, prefix), "", latest(ctx))
		return vouched(meta, err)
	})
	for _, key := range keys {
		escaped := strings.TrimSuffix(strings.TrimPrefix(key, s.layout.below(space, "")), "/@")
		if name, err := url.QueryUnescape("/" + escaped); err == nil && key != s.layout.anchorKey() && driver.Lists(name, prefix) {
			names = append(names, name)
		}
	}
	return names, err
}
