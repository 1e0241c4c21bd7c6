package zookeeper

import (
	"strings"
	"testing"

	"github.com/interlock/interlock/internal/driver"
)

func TestReleasesWithKnownFaults(t *testing.T) {
	for _, c := range []struct {
		version string
		want    driver.Verdict
		says    string
	}{
		{"3.7.2", driver.Failure, "4785"}, {"3.8.4", driver.Failure, "4785"}, {"3.8.5", driver.OK, "3.8.5"},
		{"3.9.1", driver.Failure, "4785"}, {"3.9.2", driver.OK, "3.9.2"}, {"3.9.3", driver.Failure, "4925"},
		{"3.9.4", driver.OK, "3.9.4"}, {"new", driver.Unverified, "new"},
	} {
		f := judgeRelease("h", answer{text: "Zookeeper version: " + c.version + "-5a02a05, built on 2024\nMode: leader\n"}, false)
		if f.Verdict != c.want || !strings.Contains(f.Detail, c.says) {
			t.Errorf("%s gave %+v", c.version, f)
		}
	}
}
