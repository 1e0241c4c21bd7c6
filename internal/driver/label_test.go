package driver

import (
	"testing"

	"github.com/google/uuid"
)

// These IDs are format version 1. They must parse alike for ever.
var storedIDs = map[string]Label{
	"0b7e4c1a-52d3-8101-9f60-3a1c5e7d9b20":             {Kind: Mutex},
	"0b7e4c1a-52d3-8102-9f60-3a1c5e7d9b20":             {Kind: Reader},
	"0b7e4c1a-52d3-8103-9f60-3a1c5e7d9b20":             {Kind: Writer},
	"0b7e4c1a-52d3-8104-9f60-3a1c5e7d9b20-3of1024":     {Kind: Permit, Weight: 3, Size: 1024},
	"0b7e4c1a-52d3-8105-9f60-3a1c5e7d9b20.fch7c":       {Kind: Candidate, Note: "fch7c"},
	"0b7e4c1a-52d3-8106-9f60-3a1c5e7d9b20.fch7c":       {Kind: Selector, Note: "fch7c"},
	"0b7e4c1a-52d3-8107-9f60-3a1c5e7d9b20-1of2.d00ff1": {Kind: Party, Weight: 1, Size: 2, Note: "d00ff1"},
}

func TestStoredIDs(t *testing.T) {
	for id, want := range storedIDs {
		if got, ok := ParseID(id); !ok || got != want {
			t.Errorf("ParseID(%q) = %+v, %v; want %+v", id, got, ok, want)
		}
		made := want.NewID()
		if made[13:19] != id[13:19] || made[uuidLen:] != id[uuidLen:] || made == want.NewID() {
			t.Errorf("NewID() = %q; want a unique ID like %q", made, id)
		}
		if u, err := uuid.Parse(made[:uuidLen]); err != nil || u.Version() != 8 || u.Variant() != uuid.RFC4122 {
			t.Errorf("%q does not start with a version 8 UUID: %v", made, err)
		}
	}
}

func TestOtherLibrariesIDsAreForeign(t *testing.T) {
	for _, id := range []string{"", "694d8a1f2c3b4e05", uuid.NewString(), "0b7e4c1a-52d3-8109-9f60-3a1c5e7d9b20", "0b7e4c1a-52d3-8101-9f60-3a1c5e7d9b20-x"} {
		if label, ok := ParseID(id); ok {
			t.Errorf("ParseID(%q) = %+v; want it refused", id, label)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for id := range storedIDs {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if label, ok := ParseID(id); ok {
			if again, ok := ParseID(label.NewID()); !ok || again != label {
				t.Fatalf("%q gives %+v, whose own ID gives %+v, %v", id, label, again, ok)
			}
		}
	})
}
