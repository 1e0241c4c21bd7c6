package mutex

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// These segments are format version 1.
func TestStoredKeys(t *testing.T) {
	for want, key := range map[string]reflect.Value{
		"-42": reflect.ValueOf(int8(-42)), "7": reflect.ValueOf(uint(7)), "1000": reflect.ValueOf(time.Microsecond),
		"a b🔒": reflect.ValueOf("a b🔒"), "a%2Fb%25%FF": reflect.ValueOf("a/b%\xff"),
		"%": reflect.ValueOf(""), "%2E%2E": reflect.ValueOf(".."),
	} {
		if got := segment(key); got != want {
			t.Errorf("key %#v has the segment %q, want %q", key, got, want)
		}
	}
}

func FuzzKeyIsOneSegment(f *testing.F) {
	f.Add("../a/%2F\xff")
	f.Fuzz(func(t *testing.T, key string) {
		seg := segment(reflect.ValueOf(key))
		if len(seg) > driver.MaxName || key == "" {
			t.Skip()
		}
		name, err := driver.CleanName(seg)
		back, _ := url.PathUnescape(seg)
		if err != nil || name != "/"+seg || strings.Contains(seg, "/") || back != key {
			t.Fatalf("key %q has the segment %q: %v", key, seg, err)
		}
	})
}
