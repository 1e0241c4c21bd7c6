package memory

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
)

func (*session) Examine(context.Context) []driver.Finding {
	return []driver.Finding{driver.CheckDurability.Fail(
		"a memory store ends with its process, and keeps no other process out", "use it only in tests")}
}
