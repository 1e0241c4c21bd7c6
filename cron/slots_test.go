package cron

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	when, err := time.Parse(time.RFC3339, text)
	expect.OK(t, err)
	return when
}

func parsed(t *testing.T, text string) schedule {
	t.Helper()
	s, err := parseSchedule(text, at(t, "2026-01-01T00:00:00Z"))
	expect.OK(t, err)
	return s
}

func TestSchedulesAsPeopleWriteThem(t *testing.T) {
	from := at(t, "2026-01-01T12:00:01+05:00") // a Thursday
	for text, want := range map[string]string{
		"@daily":                              "2026-01-02T00:00:00Z",
		"  0\t9 * *  mon-FRI\r\n":             "2026-01-01T09:00:00Z",
		"0 0 * * 7":                           "2026-01-04T00:00:00Z",
		"0 0 13 * 5":                          "2026-01-02T00:00:00Z", // either day will do
		"*/60 * * * *":                        "2026-01-01T08:00:00Z",
		"0 0 29 2 *":                          "2028-02-29T00:00:00Z",
		"@every 7h":                           "2026-01-01T14:00:00Z",
		"@every 1500ms":                       "2026-01-01T07:00:01.5Z",
		`CRON_TZ="Asia/Tokyo" 30 0 * * *`:     "2026-01-01T15:30:00Z",
		"CRON_TZ=America/New_York  @every 1h": "2026-01-01T08:00:00Z",
	} {
		if got := parsed(t, text).Next(from); !got.Equal(at(t, want)) {
			t.Errorf("%q gave %v, want %s", text, got, want)
		}
	}
}

func TestBadSchedulesSayWhy(t *testing.T) {
	for text, cause := range map[string]string{
		"": "empty", "* * * *": "fields", "0 0 0 * * *": "fields", "61 * * * *": "61", "0 0 30 2 *": "no slots", "@sometimes": "@sometimes",
		"@every": "@every", "@every 1d": "1d", "@every 0s": "at least", "@every -1h": "at least", "@triggered": "no slots",
		"CRON_TZ=Mars/Base * * * * *": "Mars/Base", "CRON_TZ=UTC": "missing",
	} {
		_, err := parseSchedule(text, time.Now())
		expect.Is(t, err, coord.ErrInvalid)
		expect.Fails(t, err, cause)
	}
}

func TestADailySlotComesOnceEachDay(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana"} {
		for _, clock := range []string{"0 0", "30 0", "30 1", "45 1", "0 2", "15 2", "30 2", "0 3", "30 23"} {
			s := parsed(t, "CRON_TZ="+zone+" "+clock+" * * *")
			change := s.Next(at(t, "2026-01-01T00:00:00Z"))
			for range 2 {
				_, change = change.ZoneBounds()
				for slot := s.Next(change.AddDate(0, 0, -3)); slot.Before(change.AddDate(0, 0, 3)); slot = s.Next(slot) {
					next := s.Next(slot)
					if gap := next.Sub(slot); gap < 23*time.Hour || gap > 25*time.Hour || !s.Prev(next).Equal(slot) {
						t.Fatalf("%s in %s: after %v comes %v, and before that %v", clock, zone, slot, next, s.Prev(next))
					}
				}
				expect.Equal(t, "a change in 2026", change.Year(), 2026)
			}
		}
	}
	hourly, slot := parsed(t, "CRON_TZ=Europe/Berlin 30 * * * *"), at(t, "2026-10-25T00:30:00Z")
	expect.Equal(t, "the gap of an hourly job as clocks go back", hourly.Next(slot).Sub(slot), time.Hour)
}

func TestNearbyTicksFindOneSlot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, text := range []string{"@every 1m", "*/7 * * * *", "CRON_TZ=Europe/Berlin 30 2 * * *"} {
		s := parsed(t, text)
		for range 500 {
			slot := s.Next(time.Unix(1.7e9+random.Int64N(1e8), 0))
			if tick := slot.Add(time.Duration(random.Int64N(58e9) - 29e9)); !nearest(s, tick).Equal(slot) || !current(s, slot).Equal(slot) {
				t.Fatalf("%s: %v is not taken for %v", text, tick, slot)
			}
		}
	}
}

func TestTheLedgerAgreesWithASet(t *testing.T) {
	s := period(time.Second)
	for seed := range uint64(12) {
		random, l, finished := rand.New(rand.NewPCG(seed, 2)), ledger{}, map[int64]bool{}
		span, trimmed := 10+random.Int64N(600), false
		for range 150 {
			first := 1 + random.Int64N(span)
			last := first + random.Int64N(5)/3
			if l.finished(s, time.Unix(first, 0)) {
				continue
			}
			trimmed = trimmed || len(l.Ranges) == maxRanges
			for l = l.finish(s, time.Unix(first, 0), time.Unix(last, 0)); first <= last; first++ {
				finished[first] = true
			}
			runs := 0
			for i := range span + 3 {
				if got := l.finished(s, time.Unix(i, 0)); got != finished[i] && (!got || !trimmed) {
					t.Fatalf("seed %d: slot %d should have finished = %v in %+v", seed, i, finished[i], l)
				}
				if finished[i] && !finished[i-1] {
					runs++
				}
			}
			if len(l.Ranges) > maxRanges || !trimmed && len(l.Ranges) != runs {
				t.Fatalf("seed %d: %d runs of slots are kept as %d ranges", seed, runs, len(l.Ranges))
			}
		}
	}
}

func TestOnlyTheOldestGapsClose(t *testing.T) {
	s, l := period(time.Second), ledger{}
	for slot := int64(10); slot <= 400; slot += 2 {
		l = l.finish(s, time.Unix(slot, 0), time.Unix(slot, 0))
	}
	for slot := range int64(403) {
		want := slot <= 400-2*(maxRanges-1) || slot%2 == 0 && slot <= 400
		expect.Equal(t, fmt.Sprint("slot ", slot), l.finished(s, time.Unix(slot, 0)), want)
	}
}

func TestTheGapsOfAFastClockHideNotThePresent(t *testing.T) {
	s, l := period(time.Second), ledger{}
	for now := int64(1); now < 1000; now += 2 {
		if l.finished(s, time.Unix(now, 0)) {
			t.Fatalf("slot %d counts as finished in %+v", now, l)
		}
		if l = l.finish(s, time.Unix(now, 0), time.Unix(now, 0)); now < 500 {
			l = l.finish(s, time.Unix(now+86400, 0), time.Unix(now+86400, 0))
		}
	}
}

// This record is format version 2.
func TestStoredLedger(t *testing.T) {
	data, err := json.Marshal(ledger{Full: true, Reached: 3}.finish(period(time.Second), time.Unix(1, 0), time.Unix(2, 0)))
	expect.OK(t, err)
	expect.Equal(t, "the ledger", string(data), `{"finished":[{"first":1000000000,"last":2000000000,"write":1}],"full":true,"reached":3}`)
}
