package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file guards Namespaces and CRDs. Deleting one also deletes the objects in it, or of its kind.

const (
	// maxKeptListed limits the list of kept objects in a Namespace's annotation.
	// A longer list is replaced by tooMany, and that Namespace is then never deleted.
	maxKeptListed = 100
	tooMany       = "*"
)

// desiredUser returns a desired object that needs the Namespace or CRD c, or nil.
func (p *pass) desiredUser(c child) (*report.Ref, error) {
	gk := c.gvk.GroupKind()
	if gk != object.Namespace && gk != object.CRD {
		return nil, nil
	}
	if user, ok := p.desiredIn[c.ref.Name]; ok && gk == object.Namespace {
		return &user, nil
	}
	plural, group, _ := strings.Cut(c.ref.Name, ".")
	for _, user := range p.wanted.all {
		if gk == object.Namespace && user.ref.Namespace == c.ref.Name {
			return &user.ref, nil
		}
		if gk == object.CRD && user.ref.Group == group {
			mapping, err := p.Client.RESTMapper().RESTMapping(user.gvk.GroupKind(), user.gvk.Version)
			if err != nil && !meta.IsNoMatchError(err) {
				return nil, err
			}
			if err == nil && mapping.Resource.Resource == plural {
				return &user.ref, nil
			}
		}
	}
	return nil, nil
}

// judgeContents returns the zero entry if c holds nothing that must outlive it.
func (p *pass) judgeContents(ctx context.Context, c *child) (report.Entry, error) {
	switch c.gvk.GroupKind() {
	case object.Namespace:
		return p.judgeNamespace(ctx, c)
	case object.CRD:
		return p.judgeCRD(ctx, c)
	case object.PV:
		return p.judgeVolume(ctx, c)
	}
	return report.Entry{}, nil
}

func heldBy(ref report.Ref) report.Entry {
	return report.Entry{Action: report.Held, Waiting: true, Message: "it stays until " + ref.String() + " is gone"}
}

func (p *pass) judgeNamespace(ctx context.Context, c *child) (report.Entry, error) {
	name := c.ref.Name
	if name == p.parent.Namespace && !p.Remote {
		return kept("it holds the parent"), nil
	}
	if set := c.obj.GetLabels()[keys.PartOf]; set != "" && object.Annotation(c.obj, keys.CreatedBy) != set {
		return kept("the set did not create it"), nil
	}
	// If this annotation is stale, the delete's resourceVersion precondition fails.
	for _, item := range keptIn(c.obj) {
		parts := strings.SplitN(item, "/", 4)
		if len(parts) != 4 {
			return kept("it holds kept objects"), nil
		}
		gvk := schema.GroupVersionKind{Group: parts[0], Version: parts[1], Kind: parts[2]}
		if _, err := p.read(ctx, gvk, name, parts[3]); !apierrors.IsNotFound(err) {
			if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
				return report.Entry{}, fmt.Errorf("looking for the kept %s %s: %w", gvk.Kind, parts[3], err)
			}
			return kept(fmt.Sprintf("it holds the kept %s %s", gvk.Kind, parts[3])), nil
		}
	}
	for _, other := range p.extra {
		if other.ref.Namespace != name {
			continue
		}
		if !p.dryRun {
			return heldBy(other.ref), nil
		}
		if why := p.keptBecause(other); why != "" && why != keep.WithVolumes {
			return kept("it holds the kept " + other.ref.String()), nil
		}
	}
	return report.Entry{}, nil
}

func (p *pass) judgeCRD(ctx context.Context, c *child) (report.Entry, error) {
	if err := p.refresh(ctx, c); err != nil {
		return report.Entry{}, err
	}
	gk, _ := object.Defines(c.obj)
	leaving := sets.New[report.Ref]()
	for _, other := range p.extra {
		if other.gvk.GroupKind() != gk || p.keptBecause(other) != "" || p.released.Has(other.ref) {
			continue
		}
		if !p.dryRun {
			return heldBy(other.ref), nil
		}
		leaving.Insert(other.ref)
	}
	version := servedVersion(c.obj.(*unstructured.Unstructured))
	if version == "" {
		return kept("it serves no version, so its instances cannot be counted"), nil
	}
	// Unstructured, because a manager's client would answer a metadata list from its cache.
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(gk.WithVersion(version).GroupVersion().WithKind(gk.Kind + "List"))
	if err := p.Client.List(ctx, list, client.Limit(len(leaving)+1)); err != nil {
		return report.Entry{}, fmt.Errorf("looking for its instances: %w", err)
	}
	for _, item := range list.Items {
		if ref := (report.Ref{Group: gk.Group, Kind: gk.Kind, Namespace: item.GetNamespace(), Name: item.GetName()}); !leaving.Has(ref) {
			return kept("it still has the instance " + ref.String()), nil
		}
	}
	return report.Entry{}, nil
}

// servedVersion prefers the storage version, which needs no conversion webhook.
func servedVersion(crd *unstructured.Unstructured) string {
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	best := ""
	for _, v := range versions {
		if v, _ := v.(map[string]any); v["served"] == true && (best == "" || v["storage"] == true) {
			best, _ = v["name"].(string)
		}
	}
	return best
}

// keptIn returns the kept objects that are listed on a Namespace, each as group/version/Kind/name.
func keptIn(namespace client.Object) []string {
	return strings.FieldsFunc(object.Annotation(namespace, keys.Holds), func(r rune) bool { return r == '\n' })
}

// recordKept lists each object that is about to be released in an annotation of its Namespace, if that is a child
// too. A released object is no longer listed as a child, so a later call would delete the Namespace with it inside.
func (w writer) recordKept(ctx context.Context, children []child, entries report.Entries, batch []int) {
	byNamespace := map[string][]int{}
	for _, i := range batch {
		if ns := children[i].ref.Namespace; entries[i].Action == report.Kept && ns != "" && w.keptBecause(children[i]) != keep.WithVolumes {
			byNamespace[ns] = append(byNamespace[ns], i)
		}
	}
	for ns, members := range byNamespace {
		ref := object.NamespaceRef(ns)
		if !w.wanted.has(ref) && !slices.ContainsFunc(w.extra, func(c child) bool { return c.ref == ref }) {
			continue
		}
		var add []string
		for _, i := range members {
			c := children[i]
			add = append(add, c.gvk.Group+"/"+c.gvk.Version+"/"+c.gvk.Kind+"/"+c.ref.Name)
		}
		err := w.addKept(ctx, ns, add)
		for _, i := range members {
			if errors.Is(err, report.ErrStale) {
				entries[i] = changed(children[i].ref)
			} else if err != nil {
				entries[i] = fail.Entry(children[i].ref, fmt.Errorf("noting on its Namespace that it is kept: %w", err))
			}
		}
	}
}

func (w writer) addKept(ctx context.Context, name string, add []string) error {
	ns, err := w.read(ctx, object.Namespace.WithVersion("v1"), "", name)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if !object.HasAnnotation(ns, keys.CreatedBy) && slices.ContainsFunc(w.wanted.all, func(c child) bool {
		return c.ref == object.NamespaceRef(name) && object.Annotation(c.obj, keys.Ownership) != ""
	}) {
		return nil // it is shared or external, and no set will ever delete it
	}
	all := sets.New(keptIn(ns)...).Insert(add...)
	if len(all) > maxKeptListed || all.Has(tooMany) {
		all = sets.New(tooMany)
	}
	list := strings.Join(sets.List(all), "\n")
	return patch.Send(ctx, w.Client, ns, patch.Meta{Annotations: map[string]*string{keys.Holds: &list}})
}
