package memory

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) RecordNames(_ context.Context, space driver.Space, prefix string) (names []string, err error) {
	err = s.request(func() error {
		for t := range s.records {
			if t.Space == space && driver.Below(t.Name, prefix) {
				names = append(names, t.Name)
			}
		}
		return nil
	})
	return names, err
}
