package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

func TestBadSettingsNameTheCauseAndTheFix(t *testing.T) {
	dir := t.TempDir()
	file := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return "k8s://?kubeconfig=" + path
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBERNETES_MASTER", "")
	const good = `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`
	given := &rest.Config{Host: "127.0.0.1:1"}
	for _, bad := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "$KUBECONFIG"},
		{Config{URL: "k8s://?kubeconfig=" + filepath.Join(dir, "none")}, "kubeconfig is missing"},
		{Config{URL: file("empty", "")}, "no kubeconfig with a current context"},
		{Config{URL: file("garbled", "token: [hunter2")}, "cannot be used"},
		{Config{URL: file("proxy", strings.Replace(good, "server:", `proxy-url: "ftp://me:hunter2@127.0.0.1", server:`, 1))}, "proxy-url"},
		{Config{URL: file("good", good) + "&context=staging"}, "staging"},
		{Config{URL: "k8s://127.0.0.1:6443"}, "k8s://NAMESPACE"},
		{Config{URL: "k8s://me:hunter2@locks"}, "login"},
		{Config{URL: "k8s://my_locks"}, "letters, digits"},
		{Config{URL: "k8s://locks?token=hunter2"}, "unknown parameter"},
		{Config{URL: "k8s://locks?context=a", REST: given}, "Config.REST"},
		{Config{REST: given}, "Config.Namespace"},
		{Config{REST: &rest.Config{}, Namespace: "locks"}, "no Host"},
		{Config{REST: given, Namespace: "locks", Root: "a/../b"}, "Config.Root"},
	} {
		_, err := bad.cfg.store()
		if !driver.IsPermanent(err) || !strings.Contains(err.Error(), bad.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v, want %q and no secret", bad.cfg, err, bad.want)
		}
	}
}

// These names are stored. Add to them; never edit them.
func TestNamesAreAsReleased(t *testing.T) {
	for _, golden := range []struct{ root, name, label, lease string }{
		{"", "/billing/Nightly Run", "interlock/root-4oymiquy7qobjgx3", "interlock-billing-nightly-run-jpucpepksmjjd7iu"},
		{"/team/a", "/🔒", "interlock/root-team-a-6swirewvcl6xjnap", "interlock-team-a-jyqtqs2io7yjmhh6"},
		{"/team", "/a/🔒", "interlock/root-team-54gjicmum4kkhnes", "interlock-team-a-5wlq46dyrsymfwqn"},
	} {
		l := newLayout(golden.root)
		if got := l.key(casstore.Document, golden.name).Name; l.label != golden.label || got != golden.lease {
			t.Errorf("%q under %q has the label %s and the Lease %s", golden.name, golden.root, l.label, got)
		}
	}
}

func FuzzEveryNameMakesALease(f *testing.F) {
	f.Add("", "/-")
	f.Add("/"+strings.Repeat("a-", 100), "/"+strings.Repeat("É.", 300))
	f.Fuzz(func(t *testing.T, root, name string) {
		l := newLayout(root)
		if err := new(store).CheckLease(l.key(casstore.Document, name).Name); err != nil {
			t.Error(err)
		}
		if label := strings.TrimPrefix(l.label, prefix); !namespacePattern.MatchString(label) { // which is stricter than a label's rule
			t.Errorf("%q is no label", label)
		}
	})
}

func TestAgeNeedsEveryClockToAgree(t *testing.T) {
	now := time.Now()
	age := func(byServer, byClients time.Duration) time.Duration {
		l := lease{Metadata: metadata{ManagedFields: []managedFields{{now.Add(-byServer)}}}, Spec: spec{Renewed: now.Add(-byClients).UTC().Format(casstore.TimeFormat)}}
		return l.age(now).Truncate(time.Minute)
	}
	const long = time.Hour + 30*time.Second
	if age(long, 0) != 0 || age(0, long) != 0 || age(-long, long) != 0 || age(long, long) != time.Hour {
		t.Errorf("the ages are %v, %v, %v and %v", age(long, 0), age(0, long), age(-long, long), age(long, long))
	}
}
