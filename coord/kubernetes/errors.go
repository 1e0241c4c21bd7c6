package kubernetes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

var errForbidden = errors.New("a right is missing")

// A status is the API server's account of a refusal. Only its code is set if
// the refusal came from something else, such as a proxy.
type status struct {
	Kind    string
	Code    int
	Reason  string
	Message string
	Details struct {
		Kind   string
		Causes []struct{ Reason, Field string }
	}
}

func statusOf(response *http.Response) (st status) {
	const enough = 1 << 20 // a refusal may quote the object
	if json.NewDecoder(io.LimitReader(response.Body, enough)).Decode(&st) != nil || st.Kind != "Status" {
		st = status{}
	}
	st.Code = response.StatusCode
	return st
}

// explain says what a refusal means. Only the API server's own word about a Lease proves that
// there is none, or that a condition failed.
func (s *store) explain(st status) error {
	const mostText = 400
	cause := fmt.Errorf("%d %.*s", st.Code, mostText, cmp.Or(st.Message, http.StatusText(st.Code)))
	switch {
	case st.Reason == "NotFound" && st.Details.Kind == "leases":
		return driver.ErrGone
	case st.Reason == "NotFound" && st.Details.Kind == "namespaces":
		return driver.Permanent(fmt.Errorf("kubernetes: the namespace %q does not exist; run kubectl create namespace %[1]s, or name another as in k8s://NAMESPACE", s.namespace))
	case st.Reason == "Conflict", st.Reason == "AlreadyExists":
		return driver.ErrConflict
	case st.Reason == "Invalid" && len(st.Details.Causes) == 0: // a step of a JSON patch failed
		return driver.ErrConflict
	case st.Reason == "Invalid", st.Code == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: kubernetes: the API server refuses the Lease: %w", driver.ErrInvalid, cause)
	case st.Code == http.StatusGone, len(st.Details.Causes) > 0 && st.Details.Causes[0].Reason == "ResourceVersionTooLarge":
		return fmt.Errorf("kubernetes: %w: %w", casstore.ErrTooOld, cause)
	case st.Code == http.StatusUnauthorized:
		return driver.LoginRefused(fmt.Errorf("kubernetes: the API server refuses the login (%w); renew the kubeconfig's token or certificate", cause))
	case st.Code == http.StatusForbidden && strings.Contains(st.Message, "not yet ready"):
	case st.Code == http.StatusForbidden && (st.Message == "" || strings.Contains(st.Message, " cannot ")):
		// An API server that has just started refuses everyone until it has read the Roles.
		// So for a client that has worked this must be an outage, as a refused login is.
		return driver.LoginRefused(fmt.Errorf("kubernetes: %w (%w); bind a Role in the namespace %q that allows %s on leases in the group coordination.k8s.io",
			errForbidden, cause, s.namespace, "get, list, watch, create, patch and delete"))
	case st.Code == http.StatusForbidden: // a quota, an admission policy, or a namespace that is being deleted
		return driver.Denied(fmt.Errorf("kubernetes: %w", cause))
	case st.Reason == "BadRequest":
		return driver.Permanent(fmt.Errorf("kubernetes: %w", cause))
	}
	return fmt.Errorf("kubernetes: %w", cause)
}

// unanswered explains a request that got no response.
func unanswered(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok { // which quotes the whole request
		err = wrapped.Err
	}
	switch {
	case driver.IsUntrusted(err):
		return driver.LoginRefused(fmt.Errorf("kubernetes: TLS: %w; check the kubeconfig's certificate authority and server", err))
	case strings.HasPrefix(err.Error(), "getting credentials"), strings.Contains(err.Error(), "invalid header field value"):
		return driver.LoginRefused(fmt.Errorf("kubernetes: %w", err))
	}
	return fmt.Errorf("kubernetes: %w", err)
}
