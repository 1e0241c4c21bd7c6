package kubeserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/test/testserver"
)

// Leases is the path of the Leases in Namespace.
const Leases = "/apis/coordination.k8s.io/v1/namespaces/" + Namespace + "/leases"

// An Object is JSON for the API.
type Object = map[string]any

// Do makes a request as Admin, on a connection of its own. The body of a PATCH is a merge patch.
func Do(ctx context.Context, c *testserver.Cluster, method, path string, body Object) ([]byte, error) {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // a mistake shows as a bad request
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.Nodes[0].Addr+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+Admin)
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	secure := c.Certs.ClientConfig()
	secure.Certificates = nil // which would be another login
	response, err := (&http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Create makes an object unless it exists.
func Create(ctx context.Context, c *testserver.Cluster, path string, o Object) error {
	if answer, err := Do(ctx, c, http.MethodPost, path, o); !bytes.Contains(answer, []byte(`"AlreadyExists"`)) {
		return err
	}
	return nil
}

// Grant lets a User, or a ServiceAccount of Namespace, use verbs on the Leases there, in place of
// any that it had. It returns once that is in force.
func Grant(ctx context.Context, c *testserver.Cluster, kind, name string, verbs ...string) error {
	const rbac, group = "/apis/rbac.authorization.k8s.io/v1/namespaces/" + Namespace, "coordination.k8s.io"
	named, subject, user := Object{"name": name}, Object{"kind": kind, "name": name}, name
	if kind == "ServiceAccount" {
		subject["namespace"], user = Namespace, "system:serviceaccount:"+Namespace+":"+name
	}
	role := Object{"metadata": named, "rules": []Object{{"apiGroups": []string{group}, "resources": []string{"leases"}, "verbs": verbs}}}
	if _, err := Do(ctx, c, http.MethodPut, rbac+"/roles/"+name, role); err != nil {
		return err
	}
	if err := Create(ctx, c, rbac+"/rolebindings", Object{"metadata": named, "subjects": []Object{subject}, "roleRef": Object{"kind": "Role", "name": name}}); err != nil {
		return err
	}
	return testserver.Await(func(ctx context.Context) error {
		for _, verb := range Verbs {
			answer, err := Do(ctx, c, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", Object{"spec": Object{
				"user": user, "resourceAttributes": Object{"namespace": Namespace, "group": group, "resource": "leases", "verb": verb},
			}})
			if err != nil {
				return err
			}
			if bytes.Contains(answer, []byte(`"allowed":true`)) != slices.Contains(verbs, verb) {
				return fmt.Errorf("the right of %s to %s is not yet as granted", user, verb)
			}
		}
		return nil
	})
}

// A Lease is what tests read of one.
type Lease struct {
	Metadata struct {
		Name                string
		ResourceVersion     string
		Labels, Annotations map[string]string
	}
	Spec struct{ HolderIdentity string }
}

// IsSession reports whether l stands for a client, and not for a name.
func (l Lease) IsSession() bool { return strings.HasPrefix(l.Metadata.Name, "interlock-session.") }

// List returns the Leases in Namespace.
func List(ctx context.Context, c *testserver.Cluster) ([]Lease, error) {
	var list struct{ Items []Lease }
	answer, err := Do(ctx, c, http.MethodGet, Leases, nil)
	if err == nil {
		err = json.Unmarshal(answer, &list)
	}
	return list.Items, err
}

// Metric sums the series of one of the API server's metrics about Leases in namespaces, of those
// that have every label given, as in `verb="GET"`.
func Metric(ctx context.Context, c *testserver.Cluster, name string, labels ...string) (sum float64, _ error) {
	text, err := Do(ctx, c, http.MethodGet, "/metrics", nil)
	labels = slices.Concat(labels, []string{name + "{", `resource="leases"`})
	for line := range strings.Lines(string(text)) {
		if !strings.Contains(line, `scope="cluster"`) && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64) // the server wrote it
			sum += value
		}
	}
	return sum, err
}

func footprint(ctx context.Context, c, etcd *testserver.Cluster) (f testserver.Footprint, err error) {
	leases, err := List(ctx, c)
	if err != nil {
		return f, err
	}
	for _, l := range leases {
		if l.IsSession() {
			f.Sessions++
		} else {
			f.Items++
		}
	}
	watches, err := Metric(ctx, c, "apiserver_longrunning_requests", `verb="WATCH"`)
	if err != nil {
		return f, err
	}
	below, err := etcd.Footprint()
	f.Watches, f.Writes = int(watches), below.Writes
	return f, err
}
