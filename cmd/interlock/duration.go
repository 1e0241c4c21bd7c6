package main

import (
	"errors"
	"strings"
	"time"
)

// A durationFlag is a flag written as 1m30s or as plain seconds.
type durationFlag struct {
	time.Duration
	given bool
}

func (d *durationFlag) Set(text string) error {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write a duration such as 10s or 1m30s, or seconds such as 2.5")
	}
	d.Duration, d.given = parsed, true
	return nil
}

func (d *durationFlag) Type() string { return "duration" }

// String is empty for zero, so that the help shows no default.
func (d *durationFlag) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}
