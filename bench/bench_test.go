package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/net/http2"

	"github.com/interlock/interlock/internal/test/testserver"
)

func TestMain(m *testing.M) {
	playIfPart()
	m.Run()
}

func TestEverySceneIsPlayed(t *testing.T) {
	testserver.Extended(t)
	p, err := parsePlan(strings.Fields("-stores etcd -fleet all -shrink 16"))
	testserver.Check(t, err)
	p.progress = io.Discard
	var out strings.Builder
	testserver.Check(t, p.execute(t.Context(), &out))
	for _, want := range []string{"| 5 move", "| 1 run |", "| 2 runs", "gocron", "grants a second"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestALockThatLocksNothingIsCaught(t *testing.T) {
	open := inProcess(func(context.Context, trial) (client, error) {
		admit := func(context.Context, bool) (func() error, error) { return func() error { return nil }, nil }
		return peerClient{func(context.Context, string) (locker, error) { return admit, nil }, func() {}}, nil
	})
	for _, kind := range []recipe{exclusive, permits, readWrite} {
		w := workload{shape: looping, recipe: kind, clients: 2, size: 8, work: time.Millisecond}
		_, err := trial{workload: w, length: time.Minute}.run(t.Context(), contender{prepare: open}, nil)
		if !errors.Is(err, errOverlap) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestProtocolsCountRequests(t *testing.T) {
	grpc := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(grpc, nil)
	if err := errors.Join(
		framer.WriteData(1, false, []byte("\x00\x00\x00")), framer.WritePing(false, [8]byte{}),
		framer.WriteData(3, true, []byte("\x00\x00\x00\x00\x00")),
		framer.WriteData(1, false, []byte("\x00\x02ab\x00\x00\x00\x00\x01c")),
	); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		parse protocol
		three string
	}{
		"ZooKeeper":  {countZooKeeper, strings.Repeat("\x00\x00\x00\x02ab", 3)},
		"gRPC":       {countGRPC, grpc.String()},
		"Redis":      {countRedis, strings.Repeat("*2\r\n$3\r\nGET\r\n$4\r\n*1\r\n\r\n", 3)},
		"HTTP":       {countHTTP, strings.Repeat("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nab", 3)},
		"MySQL":      {countMySQL, "\x01\x00\x00\x01a" + strings.Repeat("\x02\x00\x00\x00ab", 3)},
		"PostgreSQL": {countPostgres, "\x00\x00\x00\x06SS" + "Q\x00\x00\x00\x05S" + strings.Repeat("E\x00\x00\x00\x04S\x00\x00\x00\x04", 2)},
	} {
		n := 0
		err := test.parse(bufio.NewReader(iotest.OneByteReader(strings.NewReader(test.three))), func() { n++ })
		if n != 3 {
			t.Errorf("%s: counted %d requests, then %v", name, n, err)
		}
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for args, want := range map[string]string{"-stores etc": `"etc"`, "-rounds 0": "-rounds", "solo": `"solo"`} {
		if _, err := parsePlan(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestEveryContenderRunsEveryWorkload(t *testing.T) {
	testserver.Extended(t)
	testserver.Slow(t)
	for _, s := range stores {
		t.Run(s.name, func(t *testing.T) {
			svg := filepath.Join(t.TempDir(), "chart.svg")
			p, err := parsePlan(append(strings.Fields("-links direct -rounds 1 -length 20ms -warmup 0 -waiters 10 -scale 100"), "-stores", s.name, "-svg", svg))
			testserver.Check(t, err)
			p.progress = io.Discard
			var out strings.Builder
			testserver.Check(t, p.execute(t.Context(), &out))
			for _, r := range p.races(s) {
				for _, e := range r.entrants {
					if row := "| " + r.workload.title() + " | direct | " + e.label() + " |"; !r.workload.scaling && !strings.Contains(out.String(), row) {
						t.Errorf("no row %q in\n%s", row, &out)
					}
				}
			}
			if !regexp.MustCompile(`\| solo \| \d`).MatchString(out.String()) {
				t.Errorf("no table of ratios in\n%s", &out)
			}
			drawn, err := os.ReadFile(svg)
			testserver.Check(t, errors.Join(err, xml.Unmarshal(drawn, new(struct{}))))
		})
	}
}
