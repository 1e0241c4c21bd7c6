package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A rule is a property that every run must have.
type rule string

const (
	ruleExclusion    rule = "holders never overlap"
	rulePermits      rule = "permits never exceed the size"
	ruleOneLeader    rule = "one leader at a time"
	ruleTokens       rule = "tokens rise"
	ruleTerms        rule = "observers see true terms, in order"
	ruleFencing      rule = "a fenced register loses no update"
	ruleBarriers     rule = "barriers never open early"
	ruleLinearizable rule = "values and latches are linearizable"
	ruleResults      rule = "no stale result is published"
	ruleSlots        rule = "no slot is finished twice"
	ruleErrors       rule = "only documented errors occur"
	ruleNoCrash      rule = "workers neither crash nor hang"
	ruleResumes      rule = "work resumes after healing"
	ruleNothingLeft  rule = "nothing is left behind"
)

// A violation is the evidence that a rule was broken.
type violation struct {
	rule    rule
	detail  string
	ops     history
	picture picture // nil unless porcupine found it
}

func (v violation) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s", v.rule, v.detail)
	for _, o := range v.ops {
		line, _ := json.Marshal(o)
		fmt.Fprintf(&text, "\n    %s", line)
	}
	return text.String()
}

// check returns the violations that a history shows, at most one for each rule and name.
func check(h history) []violation {
	h = withoutForced(h)
	var found []violation
	for _, c := range []struct {
		keep  func(*op) bool
		check func(history) *violation
	}{
		{func(o *op) bool { return o.Outcome == unexpected }, checkNoOps},
		{(*op).isHold, checkCapacity},
		{(*op).isHold, checkTokens},
		{ofKind(kindLeader, kindTerm), checkTerms},
		{ofKind(kindFencedWrite), checkFencing},
		{ofKind(kindDouble), checkDouble},
		{ofKind(kindGather), checkGather},
		{ofKind(kindRun, kindFlight, kindOnce), checkResults},
		{ofKind(kindRun, kindSlot), checkSlots},
		{ofKind(kindLoad, kindUpdate), checkValue},
		{ofKind(kindCountDown, kindCount, kindLatchWait), checkLatch},
		{ofKind(kindSet, kindRemove, kindBarrierWait), checkBarrier},
	} {
		for _, ops := range h.byName(c.keep) {
			if v := c.check(ops); v != nil {
				found = append(found, *v)
			}
		}
	}
	return found
}

// violated describes a violation that ops, all on one name, show.
func violated(r rule, detail string, ops ...*op) *violation {
	return &violation{rule: r, detail: ops[0].Name + ": " + detail, ops: slices.Clone(ops)}
}

func checkNoOps(ops history) *violation {
	return violated(ruleErrors, fmt.Sprint(len(ops), " unexpected, such as"), ops[0])
}

// checkFencing relies on each writer adding one to what it read.
func checkFencing(writes history) *violation {
	for _, w := range writes {
		if w.Outcome == succeeded && w.Wrote != w.Read+1 {
			return violated(ruleFencing, fmt.Sprintf("%d replaced %d", w.Wrote, w.Read), w)
		}
	}
	return nil
}
