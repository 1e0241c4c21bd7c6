package kubernetes_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/mutex"
)

const podVariable = "INTERLOCK_TEST_POD_FILES"

// TestInAPod runs itself again in a mount namespace of its own, with the files and variables of a pod.
func TestInAPod(t *testing.T) {
	if files := os.Getenv(podVariable); files != "" {
		expect.OK(t, syscall.Mount("tmpfs", "/var/run", "tmpfs", 0, ""))
		expect.OK(t, os.CopyFS("/var/run/secrets/kubernetes.io/serviceaccount", os.DirFS(files)))
		_, err := mutex.New(expect.Client(t, "k8s://"), "pod").TryLock(expect.Context(t))
		expect.Says(t, err, coord.ErrLocked, "the laptop")
		return
	}
	p := newPlace(t)
	token, _ := p.newAccount().issue("pod")
	authority, err := os.ReadFile(p.cluster.Certs.CA)
	expect.OK(t, err)
	files := t.TempDir()
	for name, text := range map[string]string{"token": token, "ca.crt": string(authority), "namespace": kubeserver.Namespace} {
		expect.OK(t, os.WriteFile(filepath.Join(files, name), []byte(text), 0o600))
	}
	defer expect.Lock(t, expect.Client(t, p.cluster.URL(""), coord.WithIdentity("the laptop")), "pod").Release()

	host, port, _ := net.SplitHostPort(p.cluster.Nodes[0].Addr)
	pod := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestInAPod$", "-test.v")
	pod.Env = []string{podVariable + "=" + files, "HOME=" + files, "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}
	pod.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // which also keeps its mounts private
	output, err := pod.CombinedOutput()
	if os.IsPermission(err) {
		t.Skip("only root can make a mount namespace")
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: TestInAPod") {
		t.Fatalf("%v:\n%s", err, output)
	}
}
