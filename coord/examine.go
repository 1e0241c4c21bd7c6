package coord

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/internal/engine"
)

// A Verdict says how much a [Finding] matters.
type Verdict string

// The verdicts.
const (
	VerdictOK      Verdict = "ok"
	VerdictUnknown Verdict = "unknown" // the store does not tell, or not this login
	VerdictWarn    Verdict = "warn"    // it can cost availability, or is a risk that the guarantees name
	VerdictFail    Verdict = "fail"    // locks or values are at risk, or do not work
)

// A Finding is one fact about a store.
type Finding struct {
	// Check is what it is about, such as "release" or "durability".
	Check   string
	Verdict Verdict
	// Detail says what was found, and Fix what to do unless all is well. Both are for people.
	Detail, Fix string
}

// Examine reads the store's release and settings, as "interlock doctor" does, and changes
// nothing. It reports a risk even if the client accepts it. What it may not read is unknown.
func (c *Client) Examine(ctx context.Context) ([]Finding, error) {
	found, err := (*engine.Client)(c).Examine(ctx)
	if err != nil {
		return nil, fmt.Errorf("interlock: examine: %w", err)
	}
	findings := make([]Finding, len(found))
	for i, f := range found {
		findings[i] = Finding{string(f.Check), Verdict(f.Verdict), f.Detail, f.Fix}
	}
	return findings, nil
}
