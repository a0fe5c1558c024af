package applyset

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// kinds holds one pass's lookups, so that a missing kind is asked for once.
type kinds struct {
	api   kube.API
	found map[schema.GroupVersionKind]lookup
}

type lookup struct {
	res kube.Resource
	err error
}

func (k kinds) find(ctx context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
	found, ok := k.found[gvk]
	if !ok {
		found.res, found.err = k.api.Find(ctx, gvk)
		k.found[gvk] = found
	}
	return found.res, found.err
}

// desired is the desired objects of one pass.
type desired struct {
	pass  *pass
	kinds kinds
	all   []*member
	byRef map[report.Ref]*member
	// crds has the desired CRDs, by the kind that each defines.
	crds map[schema.GroupKind]client.Object
	// optional are the kinds that are skipped while absent.
	optional []schema.GroupKind
}

func newDesired(p *pass) *desired {
	return &desired{pass: p, kinds: kinds{p.tracker.api, map[schema.GroupVersionKind]lookup{}}, crds: map[schema.GroupKind]client.Object{}}
}

// read makes the members. It is done with one object before it goes to the next,
// since a large set does not stay in the processor's cache between two loops.
func (d *desired) read(ctx context.Context, objs []client.Object) error {
	d.optional = optional{d.pass}.kinds(objs)
	typeOf, err := d.types(ctx)
	if err != nil {
		return err
	}
	t := d.pass.tracker
	store := make([]member, len(objs))
	d.all, d.byRef = make([]*member, len(objs)), make(map[report.Ref]*member, len(objs))
	var unresolved []*member
	add := func(m *member) error {
		d.place(ctx, m)
		m.readAnnotations()
		m.hash = t.hasher.Join(m.salt, t.hasher.Object(m.obj)) | 1
		if collected := d.pass.opts.OwnerRefIf; collected != nil {
			m.hash = t.hasher.Join(m.hash, t.hasher.Value(collected(m.obj))) | 1
		}
		return d.index(m)
	}
	for i, obj := range objs {
		ref, gvk, err := object.Identify(obj, t.scheme)
		if err != nil {
			return err
		}
		m := &store[i]
		m.memberType, m.Ref, m.obj, d.all[i] = typeOf(gvk), ref, obj, m
		if gvk.GroupKind() == object.CRD {
			gk, _ := object.Defines(obj)
			d.crds[gk] = obj
		}
		if m.unresolved != nil {
			unresolved = append(unresolved, m) // a later CRD may tell its scope
		} else if err := add(m); err != nil {
			return err
		}
	}
	for _, m := range unresolved {
		if err := add(m); err != nil {
			return err
		}
	}
	optional{d.pass}.shield(unresolved)
	return nil
}

// types checks the options, and returns a function that looks up each type once.
func (d *desired) types(ctx context.Context) (func(schema.GroupVersionKind) *memberType, error) {
	opts, h := &d.pass.opts, d.pass.tracker.hasher
	ignored := map[schema.GroupKind][]fields.Path{}
	for gk, paths := range opts.IgnoreFields {
		var err error
		if ignored[gk], err = fields.ParsePaths(strings.Join(paths, ",")); err != nil {
			return nil, fail.Permanent(d.pass.parent.ref, "IgnoreFields for %s: %w", gk, err)
		}
	}
	salt := h.Value([]any{opts.NoUpdate, opts.OwnerRefs, strings.Join(d.pass.takeover.earlierManagers(), "\n")})
	known := map[schema.GroupVersionKind]*memberType{}
	return func(gvk schema.GroupVersionKind) *memberType {
		t := known[gvk]
		if t == nil {
			t = &memberType{gvk: gvk, ignoredByKind: ignored[gvk.GroupKind()]}
			t.salt = h.Join(salt, h.Join(h.Value(gvk.Version), h.Value(strings.Join(opts.IgnoreFields[gvk.GroupKind()], ","))))
			optional{d.pass}.resolve(ctx, t)
			known[gvk] = t
		}
		return t
	}, nil
}

func (d *desired) index(m *member) error {
	before := len(d.byRef)
	if d.byRef[m.Ref] = m; len(d.byRef) == before {
		return fail.Permanent(m.Ref, "it is in the desired list twice")
	}
	if m.Ref == d.pass.parent.ref && d.pass.tracker.config.Remote == nil {
		return fail.Permanent(m.Ref, "it is the parent, so it cannot be a member")
	}
	return nil
}

// place gives m the namespace that its kind's real scope calls for.
func (d *desired) place(ctx context.Context, m *member) {
	namespaced := m.res.Namespaced
	if m.err = m.unresolved; m.err != nil {
		namespaced = d.expect(ctx, m.memberType)
	}
	namespace := m.Ref.Namespace
	if !namespaced {
		namespace = ""
	} else if namespace == "" {
		namespace = d.pass.parent.ref.Namespace
	}
	if namespace != m.Ref.Namespace {
		m.Ref.Namespace, m.obj = namespace, object.Shallow(m.obj)
		m.obj.SetNamespace(namespace)
	}
	switch name := m.Ref.Name; {
	case m.err != nil:
	case namespaced && namespace == "":
		m.err = fail.Permanent(m.Ref, "its kind is namespaced, and neither it nor the parent has a namespace")
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		m.err = fail.Permanent(m.Ref, "no object can have that name")
	}
}

// expect finds out what it can about a type that is not served: its scope, and whether a desired CRD will bring it.
func (d *desired) expect(ctx context.Context, t *memberType) (namespaced bool) {
	if t.absence != notAbsent {
		return true
	}
	crd := d.crds[t.gvk.GroupKind()]
	if crd == nil {
		other, err := d.kinds.find(ctx, t.gvk.GroupKind().WithVersion(""))
		return err != nil || other.Namespaced
	}
	t.crdDue = object.Serves(crd, t.gvk.Version)
	if !d.pass.opts.updates(crd) || object.Annotation(crd, OwnershipAnnotation) != "" {
		// One that exists without this version stays so. But it may have been established since the first look.
		if _, err := d.kinds.find(ctx, t.gvk.GroupKind().WithVersion("")); err == nil && t.crdDue {
			_, err = d.kinds.api.Find(ctx, t.gvk)
			t.crdDue = err == nil
		}
	}
	_, namespaced = object.Defines(crd)
	return namespaced
}

func (d *desired) has(ref report.Ref) bool { return d.byRef[ref] != nil }

// find returns the member for one of the desired objects, as given or as Set.Desired returns it.
func (d *desired) find(obj client.Object) (*member, error) {
	ref, _, err := object.Identify(obj, d.pass.tracker.scheme)
	if err != nil {
		return nil, err
	}
	other := ref
	if other.Namespace = ""; ref.Namespace == "" {
		other.Namespace = d.pass.parent.ref.Namespace
	}
	if m := d.byRef[ref]; m != nil {
		return m, nil
	}
	if m := d.byRef[other]; m != nil {
		return m, nil
	}
	return nil, fail.Permanent(ref, "it is not among the desired objects")
}

func (d *desired) digest() (string, error) {
	var sum [sha256.Size]byte
	for _, m := range d.all {
		if m.ownership != decide.Member {
			continue
		}
		applied := m.applied
		if applied == "" && m.Cached != nil && m.Cached.Desired == m.hash {
			applied = m.Cached.Applied
		}
		if applied == "" {
			if err := d.pass.prepare(m); err != nil {
				return "", fmt.Errorf("digest of the set: %w", err)
			}
			applied = m.applied
		}
		for i, b := range sha256.Sum256([]byte(applied)) {
			sum[i] ^= b // each digest covers its object's name, so none cancels another
		}
	}
	return base64.RawURLEncoding.EncodeToString(sum[:16]), nil
}
