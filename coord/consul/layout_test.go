package consul

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

func TestFormatVersion1(t *testing.T) {
	l := newLayout("/my app/locks")
	for got, want := range map[string]string{
		l.entryKey(driver.Topic{Space: driver.Queue, Name: "/a/@é"}, "id"): "my+app/locks/@queue/a/%40%C3%A9/@id",
		l.key(driver.Topic{Space: driver.Values, Name: "/a"}):              "my+app/locks/@values/a/@",
		l.anchorKey(): "my+app/locks/@sizes/@",
		string(encodeRecord(driver.Record{Stamp: "s", Data: []byte("a\nb")})): "s\na\nb",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range []string{"a", "a b+c", "%2F/\x00", "a/@b", "r/@queue/%zz/@", "r/@queue/../@x"} {
		f.Add(name)
	}
	l := newLayout("/r")
	f.Fuzz(func(t *testing.T, typed string) {
		if name, ok := l.queueName(typed); ok {
			if clean, _ := driver.CleanName(name); clean != name {
				t.Errorf("the key %q gave the name %q", typed, name)
			}
		}
		name, err := driver.CleanName(typed)
		if err != nil {
			return
		}
		key := l.entryKey(driver.Topic{Space: driver.Queue, Name: name}, "id")
		if got, ok := l.queueName(key); !ok || got != name || strings.Count(key, "@") != 2 {
			t.Errorf("%q has the key %q, which came back as %q", name, key, got)
		}
	})
}

func FuzzRecords(f *testing.F) {
	for _, value := range []string{"s\ndata\n", "s\n", "\n", "s", ""} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		r, err := decodeRecord(&api.KVPair{Value: value})
		if err == nil && (r.Stamp == "" || !bytes.Equal(encodeRecord(r), value)) {
			t.Errorf("%q gave %+v", value, r)
		}
	})
}

func FuzzAllowedTTL(f *testing.F) {
	f.Add("Invalid Session TTL '1000000000', must be between [10s=24h0m0s]")
	f.Add("Invalid Session TTL '1', must be between [-1s=0s]")
	f.Fuzz(func(t *testing.T, refusal string) {
		if ttl, ok := allowedTTL(refusal, time.Second); ok && ttl <= 0 {
			t.Errorf("%q gave %v", refusal, ttl)
		}
	})
}
