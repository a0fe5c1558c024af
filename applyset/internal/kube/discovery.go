package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// discovery discovers one group at a time, so that a broken API affects only its own kinds.
type discovery struct {
	rest rest.Interface

	mu sync.RWMutex
	// known also has each kind under the version "". Misses are not kept.
	known map[schema.GroupVersionKind]Resource
}

func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.Group + "/" + gv.Version
}

func (d *discovery) Find(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	d.mu.RLock()
	res, ok := d.known[gvk]
	d.mu.RUnlock()
	if ok {
		return res, nil
	}
	return d.search(ctx, gvk.GroupVersion(), func(r Resource) bool { return r.Kind == gvk.Kind })
}

func (d *discovery) FindPlural(ctx context.Context, name schema.GroupResource) (Resource, error) {
	return d.search(ctx, schema.GroupVersion{Group: name.Group}, func(r Resource) bool { return r.Plural == name.Resource })
}

func (d *discovery) search(ctx context.Context, gv schema.GroupVersion, match func(Resource) bool) (Resource, error) {
	// The group and the version become part of a URL.
	badGroup := gv.Group != "" && len(validation.IsDNS1123Subdomain(gv.Group)) > 0
	badVersion := gv.Version != "" && len(validation.IsDNS1035Label(gv.Version)) > 0
	if badGroup || badVersion {
		return Resource{}, ErrNotServed
	}
	versions := []string{gv.Version}
	if gv.Version == "" {
		var err error
		if versions, err = d.versions(ctx, gv.Group); err != nil {
			return Resource{}, err
		}
	}
	var failure error
	for _, version := range versions {
		all, err := d.discover(ctx, schema.GroupVersion{Group: gv.Group, Version: version})
		// A 404 for a version that the group just listed proves nothing.
		if err != nil && (gv.Version == "" || !apierrors.IsNotFound(err)) {
			failure = fmt.Errorf("discovering %s/%s: %s", gv.Group, version, err.Error()) // must not pass for a missing object
		}
		if i := slices.IndexFunc(all, match); i >= 0 {
			return all[i], nil
		}
	}
	if failure != nil {
		return Resource{}, failure
	}
	return Resource{}, ErrNotServed
}

func (d *discovery) versions(ctx context.Context, name string) ([]string, error) {
	if name == "" {
		return []string{"v1"}, nil
	}
	var group metav1.APIGroup
	if err := receive(ctx, d.rest.Get().AbsPath("/apis/"+name), &group); apierrors.IsNotFound(err) {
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

func (d *discovery) discover(ctx context.Context, gv schema.GroupVersion) ([]Resource, error) {
	var list metav1.APIResourceList
	if err := receive(ctx, d.rest.Get().AbsPath(prefix(gv)), &list); err != nil {
		return nil, err
	}
	all := resourcesIn(gv, list.APIResources)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, res := range all {
		d.known[res.GroupVersionKind] = res
		if anyVersion := res.GroupKind().WithVersion(""); d.known[anyVersion].Plural == "" {
			d.known[anyVersion] = res
		}
	}
	return all, nil
}

// resourcesIn returns one resource for each kind. If two serve the same kind,
// it takes the one that can list and delete: the other may only process what it is sent.
func resourcesIn(gv schema.GroupVersion, listed []metav1.APIResource) (all []Resource) {
	for _, r := range listed {
		if strings.Contains(r.Name, "/") {
			continue
		}
		res := Resource{GroupVersionKind: gv.WithKind(r.Kind), Plural: r.Name, Namespaced: r.Namespaced,
			HasStatus: slices.ContainsFunc(listed, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }),
			unfit:     !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "delete")}
		switch i := slices.IndexFunc(all, func(other Resource) bool { return other.Kind == r.Kind }); {
		case i < 0:
			all = append(all, res)
		case all[i].unfit:
			all[i] = res
		}
	}
	return all
}

func (d *discovery) Kinds(ctx context.Context) (all []Resource, unknown []string, err error) {
	var list metav1.APIGroupList
	if err := receive(ctx, d.rest.Get().AbsPath("/apis"), &list); err != nil {
		return nil, nil, fmt.Errorf("discovering the API groups: %w", err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	seen := sets.New[schema.GroupKind]()
	for _, group := range append(list.Groups, core) {
		for _, version := range group.Versions {
			gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
			resources, err := d.discover(ctx, gv)
			if err != nil && object.IsBuiltIn(gv.Group) {
				return nil, nil, fmt.Errorf("discovering %s: %w", gv, err)
			} else if err != nil {
				unknown = append(unknown, "the API "+gv.String())
			}
			for _, res := range resources {
				if !res.unfit && !seen.Has(res.GroupKind()) {
					seen.Insert(res.GroupKind())
					all = append(all, res)
				}
			}
		}
	}
	return all, unknown, nil
}

func (d *discovery) prefer(gvk schema.GroupVersionKind) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if res, ok := d.known[gvk]; ok {
		d.known[gvk.GroupKind().WithVersion("")] = res
	}
}

func (d *discovery) forget(gk schema.GroupKind) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.known, func(gvk schema.GroupVersionKind, _ Resource) bool { return gvk.GroupKind() == gk })
}
