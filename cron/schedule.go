package cron

import (
	"fmt"
	"strings"
	"time"

	crontab "github.com/netresearch/go-cron"

	"github.com/interlock/interlock/coord"
)

// A schedule has the slots of a job. Each method returns the zero Time if there is no such slot.
type schedule interface {
	Next(time.Time) time.Time // the first slot after a time
	Prev(time.Time) time.Time // the last slot before it
}

// parser reads what cron(8) does, with the same meaning.
var parser = crontab.MustNewParser(crontab.Minute | crontab.Hour | crontab.Dom | crontab.Month | crontab.Dow | crontab.Descriptor |
	crontab.DowOrDom | crontab.StepWildcard | crontab.LenientSteps).WithMinEveryInterval(time.Millisecond).WithMaxSearchYears(9)

func parseSchedule(text string, now time.Time) (schedule, error) {
	spec := strings.Join(strings.Fields(text), " ")
	if spec != "" && !strings.HasPrefix(spec, "CRON_TZ=") && !strings.HasPrefix(spec, "TZ=") {
		spec = "CRON_TZ=UTC " + spec
	}
	parsed, err := parser.Parse(spec)
	switch s := parsed.(type) {
	case crontab.ConstantDelaySchedule:
		return period(s.Delay), nil
	case *crontab.SpecSchedule:
		if err == nil && !s.Next(now).IsZero() {
			return calendar{s}, nil
		}
	}
	if err == nil {
		return nil, fmt.Errorf("%w: the schedule %.100q has no slots", coord.ErrInvalid, text)
	}
	return nil, fmt.Errorf("%w: the schedule %.100q: %.200s", coord.ErrInvalid, text, err.Error())
}

// A period has a slot at each of its multiples since 1970.
type period time.Duration

func (p period) Next(t time.Time) time.Time { return p.floor(t).Add(time.Duration(p)) }
func (p period) Prev(t time.Time) time.Time { return p.floor(t.Add(-1)) }

func (p period) floor(t time.Time) time.Time {
	return time.Unix(0, t.UnixNano()-t.UnixNano()%int64(p)).UTC()
}

// A calendar is a line of a crontab. When clocks go back, a job with set hours has no
// second slot for a time that comes again. One that runs in every hour keeps its pace.
type calendar struct{ spec *crontab.SpecSchedule }

func (c calendar) Next(t time.Time) time.Time { return c.step(t, c.spec.Next) }

func (c calendar) Prev(t time.Time) time.Time {
	return c.step(t.Add(time.Second-1).Truncate(time.Second), c.spec.Prev) // which counts in whole seconds
}

func (c calendar) step(t time.Time, step func(time.Time) time.Time) time.Time {
	const everyHour = 1<<24 - 1
	t = step(t.In(c.spec.Location))
	for !t.IsZero() && c.spec.Hour&everyHour != everyHour && cameBefore(t) {
		t = step(t)
	}
	return t
}

// cameBefore reports whether clocks show t's time of day for the second time.
func cameBefore(t time.Time) bool {
	change, _ := t.ZoneBounds()
	_, before := change.Add(-1).Zone()
	_, after := t.Zone()
	return !change.IsZero() && t.Sub(change) < time.Duration(before-after)*time.Second
}

// current returns the last slot that is due at t.
func current(s schedule, t time.Time) time.Time { return s.Prev(t.Add(1)) }

// nearest returns the slot that is nearest to t, or the earlier of two.
func nearest(s schedule, t time.Time) time.Time {
	before, after := current(s, t), s.Next(t)
	if after.Sub(t) < t.Sub(before) {
		return after
	}
	return before
}
