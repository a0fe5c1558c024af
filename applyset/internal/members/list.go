// Package members reads the desired objects of one pass: it identifies each, finds its kind, places it in a namespace and hashes it.
package members

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Options say how to read them.
type Options struct {
	Scheme *runtime.Scheme
	Kinds  *Kinds
	// Engine has the parent, as its owner, and the options that shape what is applied.
	Engine *converge.Engine
	// Remote means that the parent is in another cluster.
	Remote        bool
	IgnoreFields  map[schema.GroupKind][]string
	OptionalKinds []schema.GroupKind
	// Absent wakes the set with the ID SetID when an optional kind arrives.
	Absent *absent.Kinds
	SetID  string
}

// List is the desired objects.
type List struct {
	// All has them in their order.
	All []*Member

	opts  Options
	byRef map[report.Ref]*Member
	// crds has the desired CRDs, by the kind that each defines.
	crds map[schema.GroupKind]client.Object
	// optional are the kinds that are skipped while absent.
	optional []schema.GroupKind
}

// Read makes the members. It is done with one object before it goes to the next,
// since a large set does not stay in the processor's cache between two loops.
func Read(ctx context.Context, objs []client.Object, opts Options) (*List, error) {
	l := &List{
		All:      make([]*Member, len(objs)),
		opts:     opts,
		byRef:    make(map[report.Ref]*Member, len(objs)),
		crds:     map[schema.GroupKind]client.Object{},
		optional: optionalKinds(objs, opts),
	}
	typeOf, err := l.types(ctx)
	if err != nil {
		return nil, err
	}
	store := make([]Member, len(objs))
	var unresolved []*Member
	for i, obj := range objs {
		ref, gvk, err := object.Identify(obj, opts.Scheme)
		if err != nil {
			return nil, err
		}
		m := &store[i]
		m.Type, m.Ref, m.Object, l.All[i] = typeOf(gvk), ref, obj, m
		if gvk.GroupKind() == object.CRD {
			gk, _ := object.Defines(obj)
			l.crds[gk] = obj
		}
		if m.Unresolved != nil {
			unresolved = append(unresolved, m) // a later CRD may tell its scope
		} else if err := l.add(ctx, m); err != nil {
			return nil, err
		}
	}
	for _, m := range unresolved {
		if err := l.add(ctx, m); err != nil {
			return nil, err
		}
	}
	l.addClusterScopedNames(unresolved)
	return l, nil
}

func (l *List) parent() report.Ref { return l.opts.Engine.Owner.Ref }

// types checks the options, and returns a function that looks up each type once.
func (l *List) types(ctx context.Context) (func(schema.GroupVersionKind) *Type, error) {
	engine, h := l.opts.Engine, l.opts.Engine.Hasher
	ignored := map[schema.GroupKind][]fields.Path{}
	for gk, paths := range l.opts.IgnoreFields {
		var err error
		if ignored[gk], err = fields.ParsePaths(strings.Join(paths, ",")); err != nil {
			return nil, fail.Permanent(l.parent(), "IgnoreFields for %s: %w", gk, err)
		}
	}
	salt := h.Value([]any{
		engine.NoUpdate, engine.ExactPodTemplates, engine.Owner.Refer,
		strings.Join(engine.Earlier, "\n"), strings.Join(engine.Owner.IgnoredKeeps, "\n"),
	})
	known := map[schema.GroupVersionKind]*Type{}
	return func(gvk schema.GroupVersionKind) *Type {
		t := known[gvk]
		if t == nil {
			t = &Type{GVK: gvk, ignored: ignored[gvk.GroupKind()]}
			t.salt = h.Join(salt, h.Join(h.Value(gvk.Version), h.Value(strings.Join(l.opts.IgnoreFields[gvk.GroupKind()], ","))))
			l.resolve(ctx, t)
			known[gvk] = t
		}
		return t
	}, nil
}

func (l *List) add(ctx context.Context, m *Member) error {
	l.place(ctx, m)
	m.readAnnotations()
	h := l.opts.Engine.Hasher
	m.Hash = h.Join(m.salt, h.Object(m.Object)) | 1
	if collected := l.opts.Engine.Owner.If; collected != nil {
		m.Hash = h.Join(m.Hash, h.Value(collected(m.Object))) | 1
	}
	before := len(l.byRef)
	l.byRef[m.Ref] = m
	if len(l.byRef) == before {
		return fail.Permanent(m.Ref, "it is in the desired list twice")
	}
	if m.Ref == l.parent() && !l.opts.Remote {
		return fail.Permanent(m.Ref, "it is the parent, so it cannot be a member")
	}
	return nil
}

// place gives m the namespace that its kind's real scope calls for.
func (l *List) place(ctx context.Context, m *Member) {
	namespaced := m.Resource.Namespaced
	if m.Err = m.Unresolved; m.Err != nil {
		namespaced = l.expect(ctx, m.Type)
	}
	namespace := m.Ref.Namespace
	if !namespaced {
		namespace = ""
	} else if namespace == "" {
		namespace = l.parent().Namespace
	}
	if namespace != m.Ref.Namespace {
		m.Ref.Namespace, m.Object = namespace, object.Shallow(m.Object)
		m.Object.SetNamespace(namespace)
	}
	switch name := m.Ref.Name; {
	case m.Err != nil:
	case namespaced && namespace == "":
		m.Err = fail.Permanent(m.Ref, "its kind is namespaced, and neither it nor the parent has a namespace")
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		m.Err = fail.Permanent(m.Ref, "no object can have that name")
	}
}

// expect finds out what it can about a type that is not served: its scope, and whether a desired CRD will bring it.
func (l *List) expect(ctx context.Context, t *Type) (namespaced bool) {
	if t.absence != notAbsent {
		return true
	}
	crd := l.crds[t.GVK.GroupKind()]
	if crd == nil {
		other, err := l.opts.Kinds.Lookup(ctx, t.GVK.GroupKind().WithVersion(""))
		return err != nil || other.Namespaced
	}
	t.crdDue = object.Serves(crd, t.GVK.Version)
	if !l.opts.Engine.Updates(crd) || object.Annotation(crd, keys.Ownership) != "" {
		// One that exists without this version stays so. But it may have been established since the first look.
		if _, err := l.opts.Kinds.Lookup(ctx, t.GVK.GroupKind().WithVersion("")); err == nil && t.crdDue {
			_, err = l.opts.Kinds.Find(ctx, t.GVK)
			t.crdDue = err == nil
		}
	}
	_, namespaced = object.Defines(crd)
	return namespaced
}

// Has reports whether ref is desired.
func (l *List) Has(ref report.Ref) bool { return l.byRef[ref] != nil }

// IsLocalMember reports whether ref, in the parent's cluster, is desired as a member.
func (l *List) IsLocalMember(ref report.Ref) bool {
	m := l.byRef[ref]
	return m != nil && m.Ownership == decide.Member && !l.opts.Remote
}

// Get returns the desired object of that name, or nil.
func (l *List) Get(ref report.Ref) *Member { return l.byRef[ref] }

// CRD returns the desired CRD that defines the kind, or nil.
func (l *List) CRD(gk schema.GroupKind) client.Object { return l.crds[gk] }

// Find returns the member for one of the desired objects, with or without the namespace that it was given.
func (l *List) Find(obj client.Object) (*Member, error) {
	ref, _, err := object.Identify(obj, l.opts.Scheme)
	if err != nil {
		return nil, err
	}
	if m := l.byRef[ref]; m != nil {
		return m, nil
	}
	placed := ref
	if ref.Namespace == "" {
		placed.Namespace = l.parent().Namespace
	} else {
		placed.Namespace = ""
	}
	if m := l.byRef[placed]; m != nil {
		return m, nil
	}
	return nil, fail.Permanent(ref, "it is not among the desired objects")
}

// Prepare gives m its form.
func (l *List) Prepare(m *Member) (err error) {
	if m.Form != nil {
		return l.opts.Engine.Refresh(m.Form)
	}
	m.Form, err = l.FormOf(m)
	return err
}

// FormOf returns a form of m's that is the caller's alone. It reads nothing that an apply of m changes.
func (l *List) FormOf(m *Member) (*converge.Form, error) {
	return l.opts.Engine.Prepare(m.Ref, m.GVK, m.Object, m.ignored)
}

// Digest covers all members, and is the same in every process.
func (l *List) Digest() (string, error) {
	var sum [sha256.Size]byte
	for _, m := range l.All {
		if m.Ownership != decide.Member {
			continue
		}
		digest := m.digest
		if digest == "" && m.Cached != nil && m.Cached.Desired == m.Hash {
			digest = m.Cached.Applied
		}
		if digest == "" {
			if err := l.Prepare(m); err != nil {
				return "", fmt.Errorf("digest of the set: %w", err)
			}
			digest = m.Form.Digest
		}
		for i, b := range sha256.Sum256([]byte(digest)) {
			sum[i] ^= b // each digest covers its object's name, so none cancels another
		}
	}
	return base64.RawURLEncoding.EncodeToString(sum[:16]), nil
}
