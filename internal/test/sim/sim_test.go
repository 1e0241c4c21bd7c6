package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/interlock/interlock/internal/test/expect"
)

func TestSeedsPass(t *testing.T) {
	if out := new(strings.Builder); !simulate(out, 0, 2000) {
		t.Error(out)
	}
}

func TestASeedDecidesTheHistory(t *testing.T) {
	history := func(seed uint64) string {
		var out strings.Builder
		simulate(&out, seed, 1)
		return out.String()
	}
	for seed := range uint64(30) {
		if first, again := history(seed), history(seed); first != again {
			t.Errorf("seed %d has two histories", seed)
		}
		if run(seed, nil).digest == run(seed+1, nil).digest {
			t.Errorf("seeds %d and %d have one digest", seed, seed+1)
		}
	}
}

// Each bug is planted in a copy of a source file, which the compiler reads in its place.
func TestPlantedBugsAreFound(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program for each bug")
	}
	for _, bug := range []struct{ name, file, right, wrong, check string }{
		{"granting an entry that is not watched", "queue.go", "!fresh && (!q.trusted || !q.monitor.covers(t))", "false", "order"},
		{"granting before a lost holder is told", "queue.go", "q.pendingLossNotices == 0 && ", "", "loss"},
		{"granting permits under an old size", "queue.go", "t.role.Kind != driver.Permit || t.sizeConfirmed()", "true", "order"},
		{"missing a removal during a listing", "queue.go", "append(q.current.departed, id)", "nil", "progress"},
		{"trusting a lost Enqueue to have failed", "writes.go", "Finished{t, t.maybeStored}", "Finished{t, false}", "progress|clean-up"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			source, err := filepath.Abs(filepath.Join("..", "..", "engine", "queue", bug.file))
			expect.OK(t, err)
			text, err := os.ReadFile(source)
			expect.OK(t, err)
			if strings.Count(string(text), bug.right) != 1 {
				t.Fatalf("%s no longer has %q once", bug.file, bug.right)
			}
			planted, overlay := filepath.Join(t.TempDir(), bug.file), filepath.Join(t.TempDir(), "overlay.json")
			expect.OK(t, os.WriteFile(planted, []byte(strings.Replace(string(text), bug.right, bug.wrong, 1)), 0o600))
			config, err := json.Marshal(map[string]map[string]string{"Replace": {source: planted}})
			expect.OK(t, err)
			expect.OK(t, os.WriteFile(overlay, config, 0o600))

			out, _ := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, ".", "-seeds", "20000").Output() // it is meant to fail
			_, verdict, _ := strings.Cut(string(out), "FAILED: ")
			if check, _, _ := strings.Cut(verdict, ":"); check == "" || !strings.Contains(bug.check, check) {
				t.Errorf("want a failure of %s; the output ends with %q", bug.check, out[max(0, len(out)-200):])
			}
			t.Log(verdict)
		})
	}
}
