package driver

import "testing"

func TestAReleaseLacksAFixUntilItsLineHasIt(t *testing.T) {
	for text, want := range map[string]bool{
		"2.9.9": true, "3.7.9": true, "3.8.0-${mvngit.commit.id}, built on 2024": true, "3.8.4": true, "3.8.5": false,
		"3.9.1": true, "3.9.2": false, "3.9.10": false, "3.10.0": false, "4.0.0": false,
	} {
		r, err := ParseRelease(text)
		if got := r.Lacks(Release{3, 8, 5}, Release{3, 9, 2}); err != nil || got != want {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "3.8", "latest"} {
		if r, err := ParseRelease(text); err == nil {
			t.Errorf("%q was read as %v", text, r)
		}
	}
}
