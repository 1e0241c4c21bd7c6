package barrier

import (
	"slices"
	"testing"
)

// All but the last of these marks are format version 1.
func TestStoredMarks(t *testing.T) {
	const p = "party"
	r := roster{id: digest("roster"), digests: map[string]string{p: digest(p)}}
	got := []string{r.note(alive, p), r.note(ready, p), r.note(failed, p), r.note(done, p), r.note(over, p)}
	want := []string{
		"a1d0fea39ec33ff75c6836f7ad1c4da8a", "r1d0fea39ec33ff75c6836f7ad1c4da8a", "b1d0fea39ec33ff75c6836f7ad1c4da8a", "d1d0fea39ec33ff75",
		"o1d0fea39ec33ff75c6836f7ad1c4da8a",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the marks are %q, want %q", got, want)
	}
}
