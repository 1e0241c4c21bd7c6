package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/test/clientgo"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

// requests are the API server's own counts for Leases.
type requests struct {
	writes, reads, events float64
	at                    time.Time
}

func (r *rig) requests() (n requests, err error) {
	n.at = time.Now()
	count := func(into *float64, metric string, labels ...string) {
		sum, metricErr := kubeserver.Metric(context.Background(), r.cluster, metric, labels...)
		*into, err = *into+sum, errors.Join(err, metricErr)
	}
	const total = "apiserver_request_total"
	count(&n.reads, total, `verb="GET"`)
	count(&n.writes, total)
	count(&n.events, "apiserver_watch_events_total")
	n.writes -= n.reads // once every pod has started, none lists or starts a watch
	return n, err
}

// makeNamespace makes one in which the tenant may use Leases.
func (r *rig) makeNamespace(name string) error {
	type object = kubeserver.Object
	ctx, rbac, named := context.Background(), "/apis/rbac.authorization.k8s.io/v1/namespaces/"+name, object{"name": name}
	rule := object{"apiGroups": []string{"coordination.k8s.io"}, "resources": []string{"leases"}, "verbs": append([]string{"update"}, kubeserver.Verbs...)}
	err := errors.Join(
		kubeserver.Create(ctx, r.cluster, "/api/v1/namespaces", object{"metadata": named}),
		kubeserver.Create(ctx, r.cluster, rbac+"/roles", object{"metadata": named, "rules": []object{rule}}),
		kubeserver.Create(ctx, r.cluster, rbac+"/rolebindings", object{
			"metadata": named, "subjects": []object{{"kind": "User", "name": kubeserver.Tenant}}, "roleRef": object{"kind": "Role", "name": name},
		}))
	time.Sleep(50 * time.Millisecond) // for the API server to read the Role
	return err
}

// load counts the requests of pods whose elections have settled.
func (r *rig) load(who contender) (_ string, err error) {
	var pods []clientgo.Candidate
	defer func() {
		var stopping errgroup.Group
		stopping.SetLimit(16)
		for _, pod := range pods {
			stopping.Go(pod.Stop)
		}
		err = errors.Join(err, stopping.Wait())
	}()
	var terms []clientgo.Term
	for i := range r.pods {
		perNamespace := r.replicas * r.neighbours
		namespace := fmt.Sprint(who.name, "-", i/perNamespace)
		if i%perNamespace == 0 {
			if err := r.makeNamespace(namespace); err != nil {
				return "", err
			}
		}
		pods = append(pods, r.stand(who, r.cluster.Nodes[0].Addr, namespace, fmt.Sprint("load-", i/r.replicas), i))
		if i%r.replicas == 0 {
			term, err := r.elected(pods[i].Terms)
			if err != nil {
				return "", err
			}
			terms = append(terms, term)
		}
	}
	time.Sleep(r.ttl / 2)
	before, beforeErr := r.requests()
	time.Sleep(r.window)
	after, afterErr := r.requests()
	lost := 0
	for _, term := range terms {
		if term.Err() != nil {
			lost++
		}
	}
	seconds := after.at.Sub(before.at).Seconds()
	return fmt.Sprintf("%d pods in %d elections: %.0f writes, %.0f reads and %.0f watch events a second; %d terms lost", r.pods, len(terms),
		(after.writes-before.writes)/seconds, (after.reads-before.reads)/seconds, (after.events-before.events)/seconds, lost), errors.Join(beforeErr, afterErr)
}
