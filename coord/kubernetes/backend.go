package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

// A backend keeps each of casstore's objects in a Lease.
type backend struct {
	*api
	// sawShared is told of a shared Lease's changes, which come by the same watch.
	sawShared func(l *lease, version int64, deleted bool)
}

func (b backend) Key(kind casstore.Kind, name string) casstore.Key { return b.layout.key(kind, name) }

// lease makes a request that a Lease answers. It restores our label and annotations if they are
// missing, since no watch would report that Lease, and no patch could add a field to it.
func (a *api) lease(ctx context.Context, key casstore.Key, req request) (*lease, time.Time, error) {
	l, served, err := call[lease](ctx, a, req)
	if err != nil || l.Metadata.Labels[a.layout.label] == string(key.Kind) && len(l.Metadata.Annotations) > 0 {
		return l, served, err
	}
	marks := a.layout.newLease(key).Metadata
	marks.Annotations[prefix+"adopted"] = "true"
	adopted, _, err := call[lease](ctx, a, request{method: http.MethodPatch, name: key.Name, body: mergePatch{Metadata: marks}})
	if err != nil && req.method != http.MethodGet { // the write was applied, whatever this error says
		return l, served, nil
	}
	return adopted, served, err
}

func (b backend) object(ctx context.Context, key casstore.Key, req request) (casstore.Object, error) {
	l, served, err := b.lease(ctx, key, req)
	if err != nil {
		return casstore.Object{Key: key}, err
	}
	return l.object(key.Kind, served)
}

func (b backend) Get(ctx context.Context, key casstore.Key) (casstore.Object, error) {
	o, err := b.object(ctx, key, request{method: http.MethodGet, name: key.Name})
	if errors.Is(err, driver.ErrGone) {
		return o, nil
	}
	return o, err
}

func (b backend) Create(ctx context.Context, key casstore.Key, fields casstore.Fields) (casstore.Object, error) {
	l := b.layout.newLease(key)
	for field, value := range fields {
		l.set(field, value)
	}
	return b.object(ctx, key, request{method: http.MethodPost, body: l})
}

func (b backend) Patch(ctx context.Context, key casstore.Key, p casstore.Patch) (casstore.Object, error) {
	o, err := b.object(ctx, key, request{method: http.MethodPatch, name: key.Name, body: jsonPatch(operations(key.Kind, p))})
	if errors.Is(err, driver.ErrGone) {
		return o, driver.ErrConflict
	}
	return o, err
}

type deleteOptions struct {
	Preconditions metadata `json:"preconditions,omitzero"`
	DryRun        []string `json:"dryRun,omitempty"`
}

func (b backend) Delete(ctx context.Context, key casstore.Key, version int64) error {
	var options deleteOptions
	if version != 0 {
		options.Preconditions.ResourceVersion = strconv.FormatInt(version, 10)
	}
	left, _, err := call[lease](ctx, b.api, request{method: http.MethodDelete, name: key.Name, body: options})
	if err == nil && len(left.Metadata.Finalizers) > 0 {
		return fmt.Errorf("kubernetes: the Lease %s cannot be deleted; remove its finalizers %q", key.Name, left.Metadata.Finalizers)
	}
	return err
}

func (b backend) kindOf(l *lease) casstore.Kind {
	return casstore.Kind(l.Metadata.Labels[b.layout.label])
}

// List lets the API server answer from its cache unless fresh is set, which spares its etcd.
func (b backend) List(ctx context.Context, fresh bool) (objects []casstore.Object, version int64, _ error) {
	query := url.Values{"labelSelector": {b.layout.label}, "limit": {"500"}}
	if !fresh {
		query.Set("resourceVersion", "0")
	}
	for {
		page, served, err := call[struct {
			Metadata metadata
			Items    []*lease
		}](ctx, b.api, request{method: http.MethodGet, query: query})
		if err == nil {
			version, err = page.Metadata.version()
		}
		if err != nil {
			return nil, 0, err
		}
		for _, l := range page.Items {
			o, err := l.object(b.kindOf(l), served)
			switch {
			case err != nil:
				return nil, 0, err
			case o.Kind == shared:
				b.sawShared(l, o.Version, false)
			default:
				objects = append(objects, o)
			}
		}
		if page.Metadata.Continue == "" {
			return objects, version, nil
		}
		query.Del("resourceVersion")
		query.Set("continue", page.Metadata.Continue)
	}
}

func (b backend) Watch(ctx context.Context, after int64) (casstore.Stream, error) {
	got, err := b.send(ctx, request{method: http.MethodGet, query: url.Values{
		"watch": {"true"}, "labelSelector": {b.layout.label}, "resourceVersion": {strconv.FormatInt(after, 10)}, "allowWatchBookmarks": {"true"},
	}})
	if err != nil {
		return nil, err
	}
	return stream{b, json.NewDecoder(got), got.close}, nil
}

type stream struct {
	backend
	events *json.Decoder
	close  func()
}

func (s stream) Close() { s.close() }

func (s stream) Next() (change casstore.Change, err error) {
	var event struct {
		Type   string
		Object struct { // a Lease, or the status of an error
			lease
			Code    int
			Message string
		}
	}
	if err := s.events.Decode(&event); err != nil {
		return change, fmt.Errorf("kubernetes: the watch ended: %w", err)
	}
	l := &event.Object.lease
	if event.Type == "ERROR" { // whatever it was, a new listing gets past it
		return change, fmt.Errorf("kubernetes: %w: %d %s", casstore.ErrTooOld, event.Object.Code, event.Object.Message)
	}
	change.Deleted = event.Type == "DELETED"
	if change.Object, err = l.object(s.kindOf(l), time.Time{}); err == nil && change.Kind == shared {
		s.sawShared(l, change.Version, change.Deleted)
	}
	return change, err
}
