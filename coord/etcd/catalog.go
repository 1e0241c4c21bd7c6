package etcd

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) RecordNames(ctx context.Context, space driver.Space, prefix string) (names []string, _ error) {
	top := s.keys.stamp(driver.Topic{Space: space})
	resp, err := s.get(ctx, top+prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	for _, kv := range resp.Kvs {
		if name := strings.TrimPrefix(string(kv.Key), top); driver.Lists(name, prefix) {
			names = append(names, name)
		}
	}
	return names, nil
}
