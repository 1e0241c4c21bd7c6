package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/interlock/interlock/internal/driver"
)

// A store is a deployment's settings. Sessions own the connections.
type store struct {
	loc       driver.Location
	namespace string
	layout    layout
	first     *rest.Config
	// reload reads the settings again, which may have a newer login.
	reload func() (*rest.Config, error)
	routed atomic.Bool // first has been used
	proven atomic.Bool // a session has found that the login has every right
	// A 429 pauses the requests of its own sort only, so that a burst cannot cost a heartbeat.
	heartbeats, others pause
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: kubernetes: %s", driver.ErrInvalid, fmt.Sprintf(format, args...))
}

func (cfg Config) store() (driver.Store, error) {
	loc, err := driver.Parse(cmp.Or(cfg.URL, scheme+"://"))
	switch {
	case err != nil:
		return nil, err
	case loc.Scheme != scheme:
		return nil, invalid("Config.URL must start with k8s://")
	case cfg.REST != nil && len(loc.Params) > 0:
		return nil, invalid("Config.REST takes the place of a kubeconfig; leave kubeconfig and context out of Config.URL")
	}
	return cfg.storeAt(loc)
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (cfg Config) storeAt(loc driver.Location) (driver.Store, error) {
	root, err := driver.CleanRoot(cfg.Root)
	if err != nil {
		return nil, fmt.Errorf("kubernetes: Config.Root: %w", err)
	}
	namespace := strings.ToLower(cmp.Or(strings.TrimSpace(cfg.Namespace), loc.Hosts[0]))
	if loc.User+loc.Password != "" || namespace != "" && !namespacePattern.MatchString(namespace) {
		return nil, invalid("write k8s://NAMESPACE/root, with a namespace of at most 63 letters, digits and '-'; the host, port and login come from the pod or from ?kubeconfig=FILE")
	}

	s := &store{reload: func() (*rest.Config, error) { return kubeconfig(loc).ClientConfig() }}
	if cfg.REST != nil {
		copied := *cfg.REST
		if exec := copied.ExecProvider; exec != nil { // CopyConfig writes to it
			copied.ExecProvider = new(*exec)
		}
		given := rest.CopyConfig(&copied)
		s.reload = func() (*rest.Config, error) { return given, nil }
	}
	if s.first, err = s.reload(); err != nil {
		return nil, unconfigured(err)
	}
	if s.first.Host == "" {
		return nil, invalid("Config.REST has no Host")
	}
	if namespace == "" {
		if namespace, _, err = kubeconfig(loc).Namespace(); err != nil || !namespacePattern.MatchString(namespace) {
			return nil, invalid("no pod or kubeconfig gives a valid namespace; name one, as in k8s://NAMESPACE or Config.Namespace")
		}
	}
	loc.Hosts, loc.Path = []string{namespace}, cmp.Or(root, loc.Path)
	s.loc, s.namespace, s.layout = loc, namespace, newLayout(loc.Path)
	return s, nil
}

// kubeconfig looks where kubectl does, and then for a pod's service account.
func kubeconfig(loc driver.Location) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = loc.Params["kubeconfig"]
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false // which would write files and print
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: loc.Params["context"]})
}

func unconfigured(err error) error {
	const fix = "run in a pod that mounts its service account's token, or name a file with $KUBECONFIG or ?kubeconfig=FILE"
	switch {
	case clientcmd.IsEmptyConfig(err):
		return invalid("there is no kubeconfig with a current context; %s, and if need be ?context=NAME", fix)
	case errors.Is(err, fs.ErrNotExist):
		return invalid("the kubeconfig is missing: %v; %s", err, fix)
	}
	return invalid("the kubeconfig cannot be used: %s; mend it, or choose another with ?kubeconfig=FILE&context=NAME", withoutLogins(err))
}

var urlLogin = regexp.MustCompile(`[^\s"/]*:[^\s"]*@`)

// withoutLogins returns the text of an error that may quote the URL of a proxy or a server.
func withoutLogins(err error) string { return urlLogin.ReplaceAllString(err.Error(), "***@") }

func (s *store) Location() driver.Location { return s.loc }

func (*store) MaxValue() int { return maxValue }

func (s *store) Close() {}
