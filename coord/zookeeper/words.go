package zookeeper

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

// An answer is a server's reply to a four-letter word, or why there is none.
type answer struct {
	word, text string
	err        error
}

// ask sends a four-letter word on a connection of its own. Servers allow only srvr by default.
func ask(ctx context.Context, host, word string, secure driver.TLSSource) answer {
	const longest = 64 << 10
	conn, err := secure.Dial(ctx, "tcp", host)
	if err != nil {
		return answer{word: word, err: err}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return answer{word: word, err: err}
	}
	text, err := io.ReadAll(io.LimitReader(conn, longest))
	if len(text) > 0 { // the server may hang up rudely once it has answered
		err = nil
	}
	return answer{word, string(text), cmp.Or(ctx.Err(), err)}
}

// field returns the rest of the line that starts with prefix.
func (a answer) field(prefix string) (string, error) {
	for line := range strings.Lines(a.text) {
		if value, ok := strings.CutPrefix(line, prefix); ok && strings.HasSuffix(line, "\n") {
			return strings.TrimSpace(value), nil
		}
	}
	if a.err != nil {
		return "", a.err
	}
	return "", fmt.Errorf("%s gave %.80q", a.word, strings.TrimSpace(a.text))
}
