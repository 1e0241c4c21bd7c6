package codec

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

func storedAs[T any](t *testing.T, choice Choice, v T, want string) {
	t.Helper()
	c, _ := For[T](engine.Target{}, choice)
	data, err := c.Encode(v)
	if string(data) != want || err != nil {
		t.Errorf("%#v is stored as %q, %v; want %q", v, data, err, want)
	}
	if got, err := c.Decode([]byte(want)); !reflect.DeepEqual(got, v) || err != nil {
		t.Errorf("%q reads as %#v, %v; want %#v", want, got, err, v)
	}
}

type hexInt struct{}

func (hexInt) Encode(n int64) ([]byte, error)    { return strconv.AppendInt(nil, n, 16), nil }
func (hexInt) Decode(data []byte) (int64, error) { return strconv.ParseInt(string(data), 16, 64) }

// These encodings are format version 1.
func TestStoredValues(t *testing.T) {
	type host string
	type blob []byte
	storedAs(t, Choice{}, host("a \"b\"\xff"), "a \"b\"\xff")
	storedAs(t, Choice{}, blob{0, 1}, "\x00\x01")
	storedAs(t, Choice{}, int64(1<<62+1), "4611686018427387905")
	storedAs(t, Choice{}, struct{ Name []string }{[]string{"x"}}, `{"Name":["x"]}`)
	storedAs(t, Choose[int64](hexInt{}), int64(255), "ff")
}

func TestRefusals(t *testing.T) {
	text, _ := For[string](engine.Target{}, Choice{})
	if _, err := text.Encode(strings.Repeat("x", driver.MaxValue+1)); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("an oversized value: %v", err)
	}
	number, _ := For[int](engine.Target{}, Choice{})
	if _, err := number.Decode([]byte("seven")); !errors.Is(err, driver.ErrMismatch) {
		t.Errorf("a value of another type: %v", err)
	}
	if _, target := For[string](engine.Target{}, Choose[int64](hexInt{})); !errors.Is(target.Err, driver.ErrInvalid) {
		t.Errorf("a codec of another type: %v", target.Err)
	}
}
