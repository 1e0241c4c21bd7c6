package postgres

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

func TestConnectStrings(t *testing.T) {
	t.Setenv("PGPORT", "6000")
	t.Setenv("PGHOST", "default")
	for text, want := range map[string]string{
		"postgresql://me:p%40ss+w%20rd@One, [::1]:6432/My%20DB?sslmode=DISABLE&search_path=a,%20b&poll=false": "one:5432,[::1]:6432/My DB/a, b",
		"postgres:///db": "default:6000/db",
		"postgres://me@/db?host=/run/postgresql&port=5432":                               "/run/postgresql/.s.PGSQL.5432/db",
		"postgres://%2Frun%2Fpostgresql/db":                                              "/run/postgresql/.s.PGSQL.6000/db",
		"postgres://h:1/db?user=me@corp&options=-c%20jit%3Doff&target_session_attrs=any": "h:1/db",
		"host=h port=1 dbname=db password='a b' accept=two-holders":                      "h:1/db",
	} {
		store, err := driver.Open(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if loc := store.Location(); loc.String() != "postgres://"+want || loc.Accept.TwoHolders != strings.Contains(text, "accept") {
			t.Errorf("%s leads to %v and accepts %v, want %s", text, loc, loc.Accept, want)
		}
	}
}

func TestBadURLNamesTheCause(t *testing.T) {
	for params, cause := range map[string]string{
		"sslmode=always": "sslmode", "poll=often": "poll", "pool_max_conns=0": "pool_max_conns", "tls=true": "tls",
		"connect_timeout=soon": "connect_timeout", "sslmode=verify-ca&sslrootcert=missing.pem": "missing.pem",
	} {
		_, err := driver.Open("postgres://me:hunter2@host/db?" + params + "&sslpassword=hunter2")
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", params, err)
		}
	}
}

type removals struct {
	driver.Events
	ids []string
}

func (r *removals) Removed(_ driver.Topic, ids ...string) { r.ids = append(r.ids, ids...) }
func (*removals) Rewritten(driver.Topic, string)          {}
func (*removals) Doubt(driver.Topic, string)              {}
func (*removals) Changed(driver.Topic)                    {}

// Only a signed payload may report a removal, and only of what it names.
func FuzzPayload(f *testing.F) {
	topic := driver.Topic{Space: driver.Queue, Name: "/a"}
	key := sqlstore.KeyOf(topic)
	text := hex.EncodeToString(key[:])
	for _, verb := range []string{"removed", "removing", "rewritten", "changed", ""} {
		f.Add(verb + " " + text + " a b")
		f.Add(verb + " " + text)
		f.Add(verb + " " + text[2:] + " a")
	}
	f.Fuzz(func(t *testing.T, news string) {
		for _, secret := range []string{"secret", "guess", ""} {
			events := new(removals)
			l := newListener(sqlstore.LinkConfig{
				SessionConfig: driver.SessionConfig{Events: events}, SawTime: func(int64) {}, Secret: func() string { return "secret" },
			}, nil)
			l.want(topic)
			l.hear(fmt.Sprintf("%s @1#%x", news, sha256.Sum256([]byte(news+" @1"+secret))))
			var want []string
			if fields := strings.Fields(news); len(fields) > 2 && fields[0] == "removed" && strings.EqualFold(fields[1], text) &&
				secret == "secret" && !strings.Contains(news, " @") {
				want = fields[2:]
			}
			if !slices.Equal(events.ids, want) {
				t.Fatalf("%q signed with %q removed %q", news, secret, events.ids)
			}
		}
	})
}

func TestAMalformedPasswordIsNotQuoted(t *testing.T) {
	for _, text := range []string{
		"host=h password=a hunter2", "host=h password='hunter2", "host=h port=x password=hunter2",
		"postgres://me:hunter2/db", "postgres://me:a/hunter2@h/db", "postgres://h/db?password=a&hunter2", "postgres://h/db?password=a&hunter2=b",
	} {
		if _, err := driver.Open(text); !errors.Is(err, driver.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
