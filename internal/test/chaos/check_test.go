package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// historyOf gives ops their IDs and one name.
func historyOf(ops ...op) history {
	h := make(history, len(ops))
	for i, o := range ops {
		o.ID, o.Name = int64(i+1), "name"
		h[i] = &o
	}
	return h
}

func held(k kind, from, to instant, token int64) op {
	o := op{Kind: k, Call: from, Granted: from, Valid: to, Return: to, Outcome: succeeded, Token: token, Weight: 1, Capacity: 1}
	switch k {
	case kindReader:
		o.Capacity = rwCapacity
	case kindWriter:
		o.Weight, o.Capacity = rwCapacity, rwCapacity
	case kindPermits:
		o.Weight, o.Capacity = 2, 4
	}
	return o
}

func did(k kind, call, ret instant, read, wrote int64) op {
	return op{Kind: k, Call: call, Return: ret, Outcome: succeeded, Read: read, Wrote: wrote, Capacity: 2}
}

func met(call, entered, leaving, left instant) op {
	return op{Kind: kindDouble, Call: call, Granted: entered, Leaving: leaving, Return: left, Outcome: succeeded, Capacity: 2}
}

func gathered(call, ret instant, members ...int64) op {
	return op{Kind: kindGather, Call: call, Return: ret, Outcome: succeeded, Capacity: 2, Members: members}
}

func saw(at instant, process, token int64) op {
	return op{Kind: kindTerm, Call: at, Outcome: succeeded, Read: process, Token: token}
}

func (o op) ending(how outcome) op  { o.Outcome = how; return o }
func (o op) in(process int) op      { o.Process = process; return o }
func (o op) liveUntil(t instant) op { o.Live = t; return o }
func (o op) lost() op               { o.Lost = true; return o }
func (o op) neverConfirmed() op     { o.Valid = 0; return o }

func TestChecker(t *testing.T) {
	const fine rule = ""
	for _, tc := range []struct {
		name string
		want rule
		ops  []op
	}{
		{"turns", fine, []op{held(kindMutex, 1, 2, 1), held(kindMutex, 3, 4, 2)}},
		{"overlap", ruleExclusion, []op{held(kindMutex, 1, 3, 1), held(kindMutex, 2, 4, 2)}},
		{"context ends late", ruleExclusion, []op{held(kindMutex, 1, 2, 1).liveUntil(5), held(kindMutex, 3, 4, 2)}},
		{"holder killed while overlapping", ruleExclusion, []op{held(kindMutex, 1, 5, 1).ending(unknown), held(kindMutex, 3, 4, 2)}},
		{"grant heard of after a pause", fine, []op{held(kindMutex, 1, 9, 2), held(kindMutex, 5, 6, 1).neverConfirmed()}},
		{"readers share", fine, []op{held(kindReader, 1, 4, 2), held(kindReader, 2, 3, 1)}},
		{"writer among readers", ruleExclusion, []op{held(kindReader, 1, 9, 1), held(kindReader, 2, 3, 2), held(kindWriter, 5, 6, 3)}},
		{"permits fit", fine, []op{held(kindPermits, 1, 9, 1), held(kindPermits, 2, 3, 2), held(kindPermits, 4, 5, 3)}},
		{"too many permits", rulePermits, []op{held(kindPermits, 1, 9, 1), held(kindPermits, 2, 4, 2), held(kindPermits, 3, 5, 3)}},
		{"two leaders", ruleOneLeader, []op{held(kindLeader, 1, 3, 1), held(kindLeader, 2, 4, 2)}},

		{"token reused", ruleTokens, []op{held(kindMutex, 1, 2, 7), held(kindMutex, 3, 4, 7)}},
		{"token falls", ruleTokens, []op{held(kindWriter, 1, 2, 7), held(kindReader, 3, 4, 1), held(kindWriter, 5, 6, 6)}},
		{"no token", ruleTokens, []op{held(kindReader, 1, 2, 0)}},
		{"cohort shares a token", fine, []op{held(kindCohort, 1, 2, 7), held(kindCohort, 3, 4, 7)}},
		{"cohort spans processes", ruleTokens, []op{held(kindCohort, 1, 2, 7).in(1), held(kindCohort, 3, 4, 7).in(2)}},

		{"true terms", fine, []op{held(kindLeader, 1, 2, 7).in(1), saw(2, 1, 7), saw(3, 2, 9)}},
		{"wrong leader seen", ruleTerms, []op{held(kindLeader, 1, 2, 7).in(1), saw(2, 2, 7)}},
		{"observer goes back", ruleTerms, []op{saw(1, 2, 9), saw(2, 1, 7)}},

		{"stale write fenced off", fine, []op{did(kindFencedWrite, 1, 1, 0, 1), did(kindFencedWrite, 2, 2, 1, 1).ending(refused)}},
		{"stale write accepted", ruleFencing, []op{did(kindFencedWrite, 1, 1, 0, 1), did(kindFencedWrite, 2, 2, 1, 1)}},
		{"strange error", ruleErrors, []op{did(kindLoad, 1, 2, 0, 0).ending(unexpected)}},

		{"updates in a chain", fine, []op{did(kindUpdate, 1, 9, 5, 6), did(kindUpdate, 2, 3, 0, 5), did(kindLoad, 10, 11, 6, 0)}},
		{"lost update", ruleLinearizable, []op{did(kindUpdate, 1, 4, 0, 5), did(kindUpdate, 2, 3, 0, 6)}},
		{"stale load", ruleLinearizable, []op{did(kindUpdate, 1, 2, 0, 5), did(kindLoad, 3, 4, 0, 0)}},
		{"failed update applied", ruleLinearizable, []op{did(kindUpdate, 1, 2, 0, 5).ending(refused), did(kindLoad, 3, 4, 5, 0)}},
		{"doubtful update dropped", fine, []op{did(kindUpdate, 1, 2, 0, 5).ending(unknown), did(kindUpdate, 3, 4, 0, 6)}},
		{"doubtful update lands late", fine, []op{did(kindUpdate, 1, 2, 0, 5).ending(unknown), did(kindLoad, 3, 4, 0, 0), did(kindLoad, 5, 6, 5, 0)}},
		{"doubtful update overwrites", ruleLinearizable, []op{did(kindUpdate, 1, 2, 0, 5).ending(unknown), did(kindUpdate, 3, 4, 0, 6), did(kindLoad, 5, 6, 5, 0)}},

		{"latch opens", fine, []op{did(kindCountDown, 1, 2, 0, 0), did(kindCountDown, 3, 4, 0, 0).ending(unknown), did(kindLatchWait, 5, 6, 0, 0), did(kindCountDown, 7, 8, 0, 0), did(kindCount, 9, 10, 0, 0)}},
		{"latch opens early", ruleLinearizable, []op{did(kindCountDown, 1, 2, 0, 0), did(kindLatchWait, 3, 4, 0, 0)}},
		{"doubtful count-down counts twice", ruleLinearizable, []op{did(kindCountDown, 1, 2, 0, 0).ending(unknown), did(kindCount, 3, 4, 0, 0)}},
		{"repeated id counts once", fine, []op{did(kindCountDown, 1, 2, 0, 9), did(kindCountDown, 3, 4, 0, 9), did(kindCount, 5, 6, 1, 0)}},
		{"repeated id counts twice", ruleLinearizable, []op{did(kindCountDown, 1, 2, 0, 9), did(kindCountDown, 3, 4, 0, 9), did(kindCount, 5, 6, 0, 0)}},

		{"barrier removed briefly", fine, []op{did(kindSet, 1, 2, 0, 0), did(kindBarrierWait, 3, 9, 0, 0), did(kindRemove, 4, 5, 0, 0), did(kindSet, 6, 7, 0, 0)}},
		{"set barrier passed", ruleBarriers, []op{did(kindSet, 1, 2, 0, 0), did(kindBarrierWait, 3, 4, 0, 0), did(kindRemove, 5, 6, 0, 0)}},
		{"full round", fine, []op{met(1, 3, 4, 7), met(2, 3, 6, 8)}},
		{"entered alone", ruleBarriers, []op{met(1, 2, 5, 7), met(3, 4, 6, 8)}},
		{"entered with a past round", ruleBarriers, []op{met(1, 3, 4, 7), met(2, 3, 6, 8), met(9, 10, 11, 12)}},
		{"left too soon", ruleBarriers, []op{met(1, 3, 4, 5), met(2, 3, 6, 8)}},
		{"gathered", fine, []op{gathered(1, 3, 1, 2), gathered(2, 4).ending(refused)}},
		{"gathered too few", ruleBarriers, []op{gathered(1, 3, 1)}},
		{"gathered without the caller", ruleBarriers, []op{gathered(1, 3, 2, 3), gathered(2, 4, 2, 3), gathered(2, 4, 2, 3)}},
		{"gathered a latecomer", ruleBarriers, []op{gathered(1, 2, 1, 2), gathered(3, 4, 1, 2)}},
		{"gathered in two orders", ruleBarriers, []op{gathered(1, 3, 1, 2), gathered(2, 4, 2, 1)}},

		{"shared result", fine, []op{did(kindFlight, 1, 5, 1, 0), did(kindRun, 2, 3, 1, 0), did(kindFlight, 4, 6, 1, 0)}},
		{"result of no run", ruleResults, []op{did(kindFlight, 1, 5, 1, 0)}},
		{"result of a past flight", ruleResults, []op{did(kindFlight, 1, 4, 1, 0), did(kindRun, 2, 3, 1, 0), did(kindFlight, 5, 6, 1, 0)}},
		{"result of a lost run", ruleResults, []op{did(kindOnce, 1, 4, 1, 0), did(kindRun, 2, 3, 1, 0).lost()}},
		{"two results", ruleResults, []op{did(kindOnce, 1, 4, 1, 0), did(kindOnce, 5, 8, 2, 0), did(kindRun, 2, 3, 1, 0), did(kindRun, 6, 7, 2, 0)}},
		{"slot made again", fine, []op{did(kindSlot, 1, 2, 1, 9).ending(refused), did(kindSlot, 3, 4, 2, 9), did(kindSlot, 5, 6, 0, 9)}},
		{"slot finished twice", ruleSlots, []op{did(kindSlot, 1, 2, 1, 9), did(kindSlot, 3, 4, 2, 9)}},
		{"finished slot runs", ruleSlots, []op{did(kindSlot, 1, 2, 1, 9), did(kindRun, 3, 4, 2, 9).liveUntil(4)}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var want []rule
			if tc.want != fine {
				want = []rule{tc.want}
			}
			if found := check(historyOf(tc.ops...)); !slices.Equal(rulesOf(found), want) {
				t.Errorf("found %v, want %q", found, want)
			}
		})
	}
}

func rulesOf(violations []violation) (rules []rule) {
	for _, v := range violations {
		rules = append(rules, v.rule)
	}
	return rules
}

func TestFailureSavesSeedHistoryAndPicture(t *testing.T) {
	h := historyOf(did(kindUpdate, 1, 2, 0, 5), did(kindLoad, 3, 4, 0, 0))
	report := summarize(h, check(h))
	report.Seed = 42
	dir, err := report.save(t.TempDir(), h)
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"report.txt":      "seed 42",
		"history.jsonl":   `"Wrote":5`,
		"violation1.html": "update 0 to 5",
	} {
		if text, err := os.ReadFile(filepath.Join(dir, file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
}
