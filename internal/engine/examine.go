package engine

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
)

// Examine returns what the store's driver finds of its release and settings.
func (c *Client) Examine(ctx context.Context) (findings []driver.Finding, _ error) {
	if err := NewTarget(c, pingName).Err; err != nil {
		return nil, err
	}
	err := c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		if examiner, ok := driver.As[driver.Examiner](store); ok {
			findings = examiner.Examine(ctx)
			return nil
		}
		for _, check := range []driver.Check{driver.CheckRelease, driver.CheckDurability, driver.CheckReplication} {
			findings = append(findings, check.Unknown("this store's driver cannot tell", "see the store's page in the manual"))
		}
		return nil
	})
	return findings, err
}
