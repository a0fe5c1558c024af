package applyset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// errNotServed is the server's own word that there is no such kind. A failed
// discovery request is never turned into it.
var errNotServed = errors.New("the server has no such kind")

// resource is a kind at one version, as the server has it.
type resource struct {
	schema.GroupVersionKind
	plural     string
	namespaced bool
}

func (r resource) gvr() schema.GroupVersionResource { return r.GroupVersion().WithResource(r.plural) }

// kinds discovers one group at a time, so that a broken API affects only its own kinds.
type kinds struct {
	rest rest.Interface

	mu sync.RWMutex
	// known also has each kind under the version "". Misses are not kept.
	known map[schema.GroupVersionKind]resource
}

func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.Group + "/" + gv.Version
}

// find resolves a kind. With no version, any that is served will do.
func (k *kinds) find(ctx context.Context, gvk schema.GroupVersionKind) (resource, error) {
	k.mu.RLock()
	res, ok := k.known[gvk]
	k.mu.RUnlock()
	if ok {
		return res, nil
	}
	return k.search(ctx, gvk.GroupVersion(), func(r resource) bool { return r.Kind == gvk.Kind })
}

func (k *kinds) search(ctx context.Context, gv schema.GroupVersion, match func(resource) bool) (resource, error) {
	// Both become part of a URL.
	if gv.Group != "" && len(validation.IsDNS1123Subdomain(gv.Group)) > 0 || gv.Version != "" && len(validation.IsDNS1035Label(gv.Version)) > 0 {
		return resource{}, errNotServed
	}
	versions := []string{gv.Version}
	if gv.Version == "" {
		var err error
		if versions, err = k.versions(ctx, gv.Group); err != nil {
			return resource{}, err
		}
	}
	var failure error
	for _, version := range versions {
		all, err := k.discover(ctx, schema.GroupVersion{Group: gv.Group, Version: version})
		// A 404 for a version that the group just listed proves nothing.
		if err != nil && (gv.Version == "" || !apierrors.IsNotFound(err)) {
			failure = fmt.Errorf("discovering %s/%s: %v", gv.Group, version, err) //nolint:errorlint // must not pass for a missing object
		}
		if i := slices.IndexFunc(all, match); i >= 0 {
			return all[i], nil
		}
	}
	if failure != nil {
		return resource{}, failure
	}
	return resource{}, errNotServed
}

func (k *kinds) versions(ctx context.Context, name string) ([]string, error) {
	if name == "" {
		return []string{"v1"}, nil
	}
	var group metav1.APIGroup
	if err := k.read(ctx, "/apis/"+name, &group); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", name, err)
	}
	var versions []string
	for _, v := range group.Versions {
		versions = append(versions, v.Version)
	}
	return versions, nil
}

func (k *kinds) discover(ctx context.Context, gv schema.GroupVersion) ([]resource, error) {
	var list metav1.APIResourceList
	if err := k.read(ctx, prefix(gv), &list); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	var all []resource
	for _, r := range list.APIResources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		res := resource{gv.WithKind(r.Kind), r.Name, r.Namespaced}
		k.known[res.GroupVersionKind] = res
		if anyVersion := res.GroupKind().WithVersion(""); k.known[anyVersion].plural == "" {
			k.known[anyVersion] = res
		}
		all = append(all, res)
	}
	return all, nil
}

func (k *kinds) read(ctx context.Context, path string, into any) error {
	data, err := send(ctx, k.rest.Get().AbsPath(path))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (k *kinds) forget(gk schema.GroupKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.known, func(gvk schema.GroupVersionKind, _ resource) bool { return gvk.GroupKind() == gk })
}

// using calls list with the kind's resource. A 404 there means that the resource
// has moved or gone, so it is discovered anew; errNotServed confirms the latter.
func (k *kinds) using(ctx context.Context, gvk schema.GroupVersionKind, list func(resource) error) error {
	for retried := false; ; retried = true {
		res, err := k.find(ctx, gvk)
		if err != nil {
			return err
		}
		if err = list(res); retried || !apierrors.IsNotFound(err) {
			return err
		}
		k.forget(gvk.GroupKind())
		gvk.Version = ""
	}
}
