package expect

import (
	"slices"
	"testing"

	"github.com/interlock/interlock/coord"
)

// Finds ends the test unless examining the store of c gives the verdict for a check.
func Finds(t *testing.T, c *coord.Client, check string, verdict coord.Verdict) {
	t.Helper()
	findings, err := c.Examine(Context(t))
	OK(t, err)
	if !slices.ContainsFunc(findings, func(f coord.Finding) bool { return f.Check == check && f.Verdict == verdict }) {
		t.Fatalf("%s is not %s in %+v", check, verdict, findings)
	}
}
