package driver

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCleanName(t *testing.T) {
	longest := strings.Repeat("x", MaxName)
	for name, want := range map[string]string{
		"a/b": "/a/b", "/a//b/": "/a/b", "A / b/%/🔒": "/A / b/%/🔒", "...": "/...", "/" + longest: "/" + longest,
		"": "", "//": "", ".": "", "a/../b": "", "\xff": "", longest + "x": "",
	} {
		got, err := CleanName(name)
		if got != want || errors.Is(err, ErrInvalid) != (want == "") {
			t.Errorf("CleanName(%.20q) = %.20q, %v; want %.20q", name, got, err, want)
		}
	}
}

func FuzzCleanName(f *testing.F) {
	f.Add("a//b/")
	f.Add("/./\x00")
	f.Fuzz(func(t *testing.T, name string) {
		clean, err := CleanName(name)
		if err != nil {
			return
		}
		again, err := CleanName(clean)
		if again != clean || err != nil || !utf8.ValidString(clean) || strings.Contains(clean+"/", "//") || strings.Contains(clean+"/", "/./") {
			t.Fatalf("%q cleans to %q, and that to %q, %v", name, clean, again, err)
		}
	})
}
