package kubernetes

import (
	"context"
	"net/http"

	"github.com/interlock/interlock/internal/driver"
)

// Examine can say little, since the control plane does not show its etcd to a tenant.
func (s *session) Examine(ctx context.Context) []driver.Finding {
	const hidden, fix = "the API server does not tell how its etcd is run", "ask whoever runs the control plane"
	var release driver.Finding
	if version, _, err := call[struct{ GitVersion string }](ctx, s.api, request{method: http.MethodGet, path: "/version"}); err != nil {
		release = driver.CheckRelease.Unread("/version", err, "run kubectl version")
	} else {
		release = driver.NoKnownFault("Kubernetes " + version.GitVersion)
	}
	return []driver.Finding{
		release,
		driver.CheckDurability.Unknown(hidden, fix),
		driver.CheckReplication.Unknown(hidden, fix),
	}
}
