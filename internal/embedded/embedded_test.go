package embedded_test

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/interlock/interlock/internal/embedded"
)

func start(t *testing.T, cfg embedded.Config) (*embedded.Server, *clientv3.Client) {
	t.Helper()
	server, err := embedded.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Addr()}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return server, client
}

func TestDataOutlivesTheServer(t *testing.T) {
	cfg := embedded.Config{Dir: t.TempDir()}
	server, client := start(t, cfg)
	if _, err := client.Put(t.Context(), "key", "value"); err != nil {
		t.Fatal(err)
	}
	server.Close()
	<-server.Stopped()

	_, client = start(t, cfg)
	got, err := client.Get(t.Context(), "key")
	if err != nil || len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "value" {
		t.Fatalf("after a restart, Get = %v, %v", got, err)
	}
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	running, _ := start(t, embedded.Config{Dir: dir, NoFsync: true})
	for cause, cfg := range map[string]embedded.Config{
		"no data folder":          {},
		"another server is using": {Dir: dir},
		running.Addr():            {Dir: t.TempDir(), Listen: running.Addr()},
		"missing port":            {Dir: t.TempDir(), Listen: "127.0.0.1"},
	} {
		server, err := embedded.Start(t.Context(), cfg)
		if err == nil {
			server.Close()
		}
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Start(%+v) = %v, want an error naming %q", cfg, err, cause)
		}
	}
}
