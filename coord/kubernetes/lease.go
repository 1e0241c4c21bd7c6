package kubernetes

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

// A lease is what we read and write of a coordination.k8s.io/v1 Lease. The typed client would
// add over 20 MB to a program.
type lease struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       spec     `json:"spec"`
}

type metadata struct {
	Name            string            `json:"name,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Finalizers      []string          `json:"finalizers,omitempty"`
	Deleted         string            `json:"deletionTimestamp,omitempty"`
	ManagedFields   []managedFields   `json:"managedFields,omitempty"`
	Continue        string            `json:"continue,omitempty"` // of a list
}

type managedFields struct {
	Time time.Time `json:"time,omitzero"`
}

type spec struct {
	Holder      string `json:"holderIdentity"`
	Seconds     int32  `json:"leaseDurationSeconds,omitempty"`
	Acquired    string `json:"acquireTime,omitempty"`
	Renewed     string `json:"renewTime,omitempty"`
	Transitions int32  `json:"leaseTransitions,omitempty"`
	Strategy    string `json:"strategy,omitempty"`
}

func (l layout) newLease(key casstore.Key) *lease {
	return &lease{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Metadata: metadata{
		Name: key.Name, Labels: map[string]string{l.label: string(key.Kind)}, Annotations: map[string]string{},
	}}
}

func (m metadata) version() (int64, error) {
	version, err := strconv.ParseInt(m.ResourceVersion, 10, 64)
	if err != nil || version < 1 || version > casstore.MaxVersion {
		return 0, driver.Permanent(fmt.Errorf("kubernetes: tokens need a resourceVersion from 1 to 2^53, and this API server gives %.50q", m.ResourceVersion))
	}
	return version, nil
}

func (l *lease) set(field, value string) {
	switch field {
	case casstore.Holder:
		l.Spec.Holder = value
	case casstore.Renewed:
		l.Spec.Renewed = value
	default:
		l.Metadata.Annotations[prefix+field] = value
	}
}

// pointer returns where a field is kept, as RFC 6901 writes it.
func pointer(field string) string {
	switch field {
	case casstore.Holder:
		return "/spec/holderIdentity"
	case casstore.Renewed:
		return "/spec/renewTime"
	}
	return "/metadata/annotations/interlock~1" + field
}

// object converts a Lease. served is the API server's time when it answered, or the zero time.
func (l *lease) object(kind casstore.Kind, served time.Time) (casstore.Object, error) {
	o := casstore.Object{Key: casstore.Key{Kind: kind, Name: l.Metadata.Name}, Fields: make(casstore.Fields, len(l.Metadata.Annotations)+1)}
	for annotation, value := range l.Metadata.Annotations {
		if field, ours := strings.CutPrefix(annotation, prefix); ours {
			o.Fields[field] = value
		}
	}
	if o.Fields[casstore.Holder] = l.Spec.Holder; kind == casstore.Presence {
		o.Fields[casstore.Renewed], o.Age = l.Spec.Renewed, l.age(served)
	}
	if l.Metadata.Deleted != "" { // a finalizer holds it back, but its holder must be told now
		o.Fields["deleted"] = l.Metadata.Deleted
	}
	var err error
	o.Version, err = l.Metadata.version()
	return o, err
}

// age returns the lesser of what the API server's clock says, and what the writer's and ours say.
// So no single clock that is wrong or is stepped makes a Lease seem older than it is.
func (l *lease) age(served time.Time) time.Duration {
	var written time.Time
	for _, m := range l.Metadata.ManagedFields {
		if m.Time.After(written) {
			written = m.Time
		}
	}
	renewed, err := time.Parse(time.RFC3339, l.Spec.Renewed)
	if err != nil || written.IsZero() || served.IsZero() {
		return 0
	}
	return max(min(served.Sub(written)-time.Second, time.Since(renewed)), 0) // the server's times are whole seconds
}

// An operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value,omitempty"`
}

const versionPointer = "/metadata/resourceVersion"

// operations returns p as a JSON patch. The API server applies one to the latest state, and
// starts again by itself if another write comes between.
func operations(kind casstore.Kind, p casstore.Patch) []operation {
	var ops []operation
	if p.Version != 0 {
		ops = append(ops, operation{Op: "test", Path: versionPointer, Value: strconv.FormatInt(p.Version, 10)})
	}
	for field, value := range p.If {
		ops = append(ops, operation{Op: "test", Path: pointer(field), Value: value})
	}
	for _, field := range p.Remove {
		ops = append(ops, operation{Op: "remove", Path: pointer(field)})
	}
	for field, value := range p.Set {
		ops = append(ops, operation{Op: "add", Path: pointer(field), Value: value})
	}
	for _, field := range p.Stamp {
		ops = append(ops, operation{Op: "copy", From: versionPointer, Path: pointer(field)})
	}
	if kind == casstore.Document { // the record of who set which field would name each entry again
		ops = append(ops, operation{Op: "add", Path: "/metadata/managedFields", Value: []managedFields{{}}})
	}
	return ops
}
