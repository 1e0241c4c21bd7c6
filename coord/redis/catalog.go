package redis

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

// keysPerScan bounds how long one step keeps the server busy.
const keysPerScan = 5000

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// RecordNames scans the database, since released clients keep no index of records.
func (s *session) RecordNames(ctx context.Context, space driver.Space, prefix string) (names []string, _ error) {
	l, err := s.link(ctx)
	if err != nil {
		return nil, err
	}
	top := s.store.layout.recordKey(driver.Topic{Space: space})
	for cursor := "0"; ; {
		cmd, err := l.do(ctx, "scan", cursor, "match", globEscaper.Replace(top+escape(prefix))+"*", "count", keysPerScan)
		if errors.Is(err, driver.ErrDenied) {
			return nil, fmt.Errorf("to list records, run ACL SETUSER <user> +scan: %w", err)
		} else if err != nil {
			return nil, err
		}
		reply, _ := cmd.Slice()
		if len(reply) != 2 {
			return nil, errors.New("redis: SCAN gave a malformed reply")
		}
		keys, _ := reply[1].([]any)
		for _, key := range keys {
			if name, err := url.QueryUnescape(strings.TrimPrefix(fmt.Sprint(key), top)); err == nil && driver.Lists(name, prefix) {
				names = append(names, name)
			}
		}
		if cursor = fmt.Sprint(reply[0]); cursor == "0" {
			return names, nil
		}
	}
}
