package applyset

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/brake"
	"github.com/reconcilekit/reconcilekit/applyset/internal/inventory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/past"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/takeover"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// parts do the work of one pass. Each is built from those above it, and none knows the Set.
type parts struct {
	kinds     *members.Kinds
	marks     *marks.Set
	parent    *parent.Parent
	engine    *converge.Engine
	notes     *notes.Keeper
	desired   *members.List
	past      *past.Reader
	view      *observe.View
	inventory *inventory.Inventory
	takeover  *takeover.Takeover
	brake     *brake.Brake
}

// open reads the parent and the desired objects, and observes the cluster.
func (s *Set) open(ctx context.Context, obj client.Object, desired []client.Object) error {
	ref, kind, err := object.Identify(obj, s.tracker.parents.Scheme())
	if err != nil {
		return err
	}
	if obj.GetDeletionTimestamp() != nil && len(desired) > 0 {
		return fail.Permanent(ref, "it is being deleted, so its members can only be torn down")
	}
	if s.opts.Takeover.AllChildren && len(s.opts.Takeover.Kinds) == 0 && len(desired) > 0 {
		return fail.Permanent(ref, "Takeover.AllChildren needs Takeover.Kinds, the kinds to look for")
	}
	if err := keys.CheckIgnoredKeeps(s.opts.IgnoreKeepMarkers); err != nil {
		return fail.Permanent(ref, "%w", err)
	}
	s.setUp(obj, ref, kind)
	err = s.read(ctx, desired)
	if err != nil && !s.parent.Cache.Confirmed.Load() {
		s.parent.Forget() // the parent may be gone already
	}
	return err
}

// setUp makes the parts that need no request.
func (s *Set) setUp(obj client.Object, ref report.Ref, kind schema.GroupVersionKind) {
	t, opts, remote := s.tracker, s.opts, s.tracker.config.Remote
	id, uid := t.id(ref), obj.GetUID()
	owner := converge.Owner{Ref: ref, Kind: kind, UID: uid, Manager: t.name, If: opts.OwnerRefIf, IgnoredKeeps: opts.IgnoreKeepMarkers}
	owner.Refer = (opts.OwnerRefs || opts.OwnerRefIf != nil) && remote == nil

	s.kinds = members.NewKinds(t.api)
	s.marks = &marks.Set{Owner: owner, ID: id, Suffix: t.suffix()}
	s.parent = &parent.Parent{
		Client: t.parents,
		Object: obj,
		Ref:    ref,
		Kind:   kind,
		Set:    record.Set{Name: t.config.Set, ID: id, Tool: t.name},
		Cache:  t.memory.Open(id, ref, uid, t.listensFor(ref)),
		Forget: func() { t.memory.Forget(id, uid) },
	}
	if remote != nil {
		s.parent.Set.Target = remote.Target
	}
	s.engine = &converge.Engine{
		Server:            s.kinds,
		Manager:           t.name,
		Hasher:            t.hasher,
		Earlier:           takeover.Options(opts.Takeover).EarlierManagers(),
		KeepPodTemplates:  opts.Takeover.KeepPodTemplates,
		ExactPodTemplates: opts.ExactPodTemplates,
		NoUpdate:          opts.NoUpdate,
		NoForce:           opts.NoForce,
		Owner:             owner,
		Marks:             s.marks,
		BeforeWrite:       s.parent.Confirm,
		BeforeChange:      consent.Once(opts.BeforeChange, &s.hooking),
		IDLabel: converge.IDLabel{
			Label:  idlabel.Of(ref, obj, t.suffix() == ""),
			Always: opts.SendIDLabel,
			Seen:   &s.parent.Cache.SendsIDLabel,
		},
	}
	s.notes = &notes.Keeper{
		Engine:        s.engine,
		Marks:         s.marks,
		Cache:         s.parent.Cache,
		Ready:         t.config.Ready,
		Verify:        opts.Verify,
		ReplacePolicy: opts.ReplacePolicy,
	}
}

// read makes the other parts. The record comes first, as it says where to look.
func (s *Set) read(ctx context.Context, desired []client.Object) (err error) {
	t, opts, remote := s.tracker, s.opts, s.tracker.config.Remote != nil
	if err := s.parent.Read(ctx, opts.Takeover.Tool, s.kinds); err != nil {
		return err
	}
	s.desired, err = members.Read(ctx, desired, members.Options{
		Scheme:        t.scheme,
		Kinds:         s.kinds,
		Engine:        s.engine,
		Remote:        remote,
		IgnoreFields:  opts.IgnoreFields,
		OptionalKinds: opts.OptionalKinds,
		Absent:        &t.memory.Absent,
		SetID:         s.marks.ID,
	})
	if err != nil {
		return err
	}
	s.past = &past.Reader{
		API:         t.api,
		Parent:      s.parent,
		Marks:       s.marks,
		Desired:     s.desired,
		Namespaces:  t.config.Namespaces,
		Remote:      remote,
		Concurrency: t.config.Concurrency,
	}
	if err := s.past.RecoverRecord(ctx); err != nil {
		return err
	}
	s.view = &observe.View{
		API:         t.api,
		Memory:      t.memory,
		Notes:       s.notes,
		Record:      s.parent.Record,
		Desired:     s.desired,
		Concurrency: t.config.Concurrency,
		Incomplete:  opts.Incomplete,
	}
	s.inventory = &inventory.Inventory{View: s.view, Parent: s.parent, Marks: s.marks, Engine: s.engine}
	s.takeover = &takeover.Takeover{
		Options:       takeover.Options(opts.Takeover),
		Adopt:         opts.Adopt,
		OptionalKinds: opts.OptionalKinds,
		Kinds:         s.kinds,
		Parent:        s.parent,
		Marks:         s.marks,
		Engine:        s.engine,
		View:          s.view,
		Past:          s.past,
		Strays:        &t.strays,
	}
	s.takeover.Plan()
	s.brake = brake.New(s.notes, s.parent.Object, s.desired, opts.InputVersions, opts.Incomplete)
	s.view.Observe(ctx)
	return s.past.Complete(ctx, s.view)
}
