package driver

import (
	"context"
	"fmt"
)

// An Examiner is a session that can say whether its store is set up well.
type Examiner interface {
	// Examine reads the store's release and settings, and changes nothing. What it
	// cannot read is Unverified, never OK. It dials only what Connect might.
	Examine(ctx context.Context) []Finding
}

// A Verdict says how much a finding matters.
type Verdict string

// The verdicts. Their values are printed by "interlock doctor".
const (
	OK         Verdict = "ok"
	Unverified Verdict = "unknown" // the store does not tell, or not this login
	Warning    Verdict = "warn"    // it can cost availability, or is a risk that the guarantees name
	Failure    Verdict = "fail"    // locks or values are at risk, or do not work
)

// A Check is what a finding is about. A driver may add its own.
type Check string

// The checks that several stores have.
const (
	CheckRelease     Check = "release"
	CheckDurability  Check = "durability"
	CheckReplication Check = "replication"
	CheckCompaction  Check = "compaction"
	CheckQuota       Check = "quota"
	CheckElections   Check = "elections"
)

// A Finding is one fact about a store. No field may contain a password or token.
type Finding struct {
	Check   Check
	Verdict Verdict
	// Detail says what was found, and Fix what to do unless the verdict is OK.
	// Each is one line that starts in lower case and has no full stop.
	Detail, Fix string
}

// OK returns the finding that all is well.
func (c Check) OK(detail string) Finding { return Finding{c, OK, detail, ""} }

// Unknown returns the finding that c could not be verified.
func (c Check) Unknown(detail, fix string) Finding { return Finding{c, Unverified, detail, fix} }

// Unread is Unknown, because reading what failed with err.
func (c Check) Unread(what string, err error, fix string) Finding {
	return c.Unknown(fmt.Sprintf("cannot read %s: %v", what, err), fix)
}

// Warn returns a finding with the verdict Warning.
func (c Check) Warn(detail, fix string) Finding { return Finding{c, Warning, detail, fix} }

// Fail returns a finding with the verdict Failure.
func (c Check) Fail(detail, fix string) Finding { return Finding{c, Failure, detail, fix} }

// Quorum judges a consensus store by the number of its voting servers.
func Quorum(voters int) Finding {
	if voters < 3 {
		return CheckReplication.Warn("fewer than three servers vote, so locks stop when one does", "run three or five")
	}
	return CheckReplication.OK(fmt.Sprintf("%d servers vote, and %d may fail", voters, (voters-1)/2))
}

// Usage judges how many bytes of a quota are used. A quota that is not positive is none.
func Usage(used, quota int64, fix string) Finding {
	const mebibyte, nearlyFull = 1 << 20, 0.8
	if quota <= 0 {
		return CheckQuota.OK(fmt.Sprintf("%.1f MiB are used, with no limit", float64(used)/mebibyte))
	}
	detail := fmt.Sprintf("%.1f of %.1f MiB are used", float64(used)/mebibyte, float64(quota)/mebibyte)
	if float64(used) >= nearlyFull*float64(quota) {
		return CheckQuota.Warn(detail+", and a full store grants no lock", fix)
	}
	return CheckQuota.OK(detail)
}

// A Release is a server's major, minor and patch number.
type Release [3]int

// ParseRelease reads the numbers with which text starts, as in "3.8.0-5a02a05".
func ParseRelease(text string) (r Release, err error) {
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &r[0], &r[1], &r[2]); err != nil {
		return r, fmt.Errorf("%.40q is no release number", text)
	}
	return r, nil
}

func (r Release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// Lacks reports whether r lacks a fix. fixed has the first release with the fix of
// each minor line, oldest first. Lines before those never got it, and later ones have it.
func (r Release) Lacks(fixed ...Release) bool {
	for _, f := range fixed {
		switch {
		case r[0] == f[0] && r[1] == f[1]:
			return r[2] < f[2]
		case r[0] < f[0] || r[0] == f[0] && r[1] < f[1]:
			return true
		}
	}
	return false
}

// NoKnownFault is the finding for a server, such as "etcd 3.7.4", that has no fault known to harm locks.
func NoKnownFault(server string) Finding {
	return CheckRelease.OK(server + " has no fault that is known to harm locks")
}

// AllUnread is [Check.Unread] for several checks that rest on one read.
func AllUnread(what string, err error, fix string, checks ...Check) (findings []Finding) {
	for _, c := range checks {
		findings = append(findings, c.Unread(what, err, fix))
	}
	return findings
}

// Unasked is the finding that a cluster has more servers than the URL names.
func Unasked(named, servers int) Finding {
	return CheckRelease.Unknown(fmt.Sprintf("the URL names %d of %d servers, and the others were not asked", named, servers), "run this with a URL that names each")
}
