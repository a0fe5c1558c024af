package applyset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
)

// appliers are the managers whose labelling of an object shows that the earlier tool applied it.
func (s *Set) appliers() []string {
	managers := slices.Clone(s.opts.Takeover.Managers)
	if tool := s.opts.Takeover.Tool; tool != "" {
		managers = append(managers, tool, tool+"-client-side-apply", direct.Marker(tool))
	}
	return managers
}

// earlierManagers are those whose fields become ours. Our own metadata patches are among them.
func (s *Set) earlierManagers() []string {
	managers := append(s.appliers(), direct.Marker(s.tracker.name))
	if tool := s.opts.Takeover.Tool; tool != "" {
		managers = append(managers, tool+"-create")
	}
	return managers
}

// gathersChildren reports whether Takeover.Kinds is yet to be searched.
func (s *Set) gathersChildren() bool {
	return len(s.opts.Takeover.Kinds) > 0 && (!s.recorded || s.takingOver) && !s.tookOver &&
		s.tracker.config.Remote == nil && s.parent.GetUID() != ""
}

func (s *Set) takeoverPending() bool { return s.takingOver && !s.tookOver || s.gathersChildren() }

// inherits reports whether a pending takeover makes live a member.
func (s *Set) inherits(live *unstructured.Unstructured) bool {
	gk := live.GroupVersionKind().GroupKind()
	label := live.GetLabels()[keys.PartOf]
	if s.takingOver && label == s.id {
		if marker := keys.ReadMarker(live); marker.Set != "" {
			return marker.Set == s.id && marker.Self == refOf(gk, live)
		}
		// A controller that copied the label owns it on the copy.
		return fields.Owns(live.Object, s.appliers(), "labels", keys.PartOf)
	}
	return s.gathersChildren() && (label == "" || label == s.id) &&
		slices.Contains(s.opts.Takeover.Kinds, gk) && metav1.IsControlledBy(live, s.parent)
}

// inherited visits the objects that a pending takeover makes members. It may visit one twice.
func (s *Set) inherited(ctx context.Context, visit func(resource, *unstructured.Unstructured) error) error {
	search := func(p pair, opts metav1.ListOptions) error {
		var failure error
		err := s.tracker.api.using(ctx, p.kind.WithVersion(""), func(res resource) error {
			if !res.namespaced && p.namespace != "" {
				return nil // a namespaced parent cannot control it
			}
			_, err := s.tracker.api.listBodies(ctx, res, p.namespace, opts, func(live *unstructured.Unstructured) {
				if failure == nil && s.inherits(live) {
					failure = visit(res, live)
				}
			})
			return err
		})
		if err != nil && !errors.Is(err, errNotServed) {
			return fail.On(s.ref, fmt.Errorf("listing %s for the takeover: %w", p, err))
		}
		return failure
	}
	if s.takingOver && !s.tookOver {
		for _, p := range sorted(s.scope) {
			if err := search(p, s.selector()); err != nil {
				return err
			}
		}
	}
	for _, gk := range s.opts.Takeover.Kinds {
		if !s.gathersChildren() {
			break
		}
		if _, err := s.resolve(ctx, gk.WithVersion("")); err != nil {
			// The search runs once, so a misspelt kind must not pass for one without children.
			return fail.On(s.ref, fmt.Errorf("Takeover.Kinds has %s: %w", gk, err))
		}
		if err := search(pair{gk, s.ref.Namespace}, metav1.ListOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// takeOver marks the inherited members. The record is written after it, so a
// crash leaves the earlier tool's name in place and the takeover runs again.
func (s *Set) takeOver(ctx context.Context) error {
	if !s.takeoverPending() {
		return nil
	}
	if err := s.confirm(ctx); err != nil {
		return err
	}
	err := s.inherited(ctx, func(res resource, live *unstructured.Unstructured) error {
		ref := refOf(res.GroupKind(), live)
		if change, needed := s.membership(ref).Against(live); needed {
			var err error
			if live, err = s.tracker.api.patchMeta(ctx, res, live, change); err != nil {
				return fail.On(ref, fmt.Errorf("taking it over: %w", err))
			}
			log.FromContext(ctx).Info("Member taken over", "action", "adopted", "object", ref.String())
		}
		p := pairOf(ref)
		if s.scope.Insert(p); s.groups[p] == nil {
			s.groups[p] = &group{pair: p}
			s.groups[p].watcher, _ = s.watch(ctx, watchKey{kind: p.kind, namespace: p.namespace}, false)
		}
		m := s.glimpse(live, s.groups[p].watcher)
		if it := s.byRef[ref]; it != nil {
			it.live = nil
			s.keep(it, m)
			return nil
		}
		s.mem.mu.Lock()
		defer s.mem.mu.Unlock()
		s.mem.memos[ref] = m
		return nil
	})
	s.tookOver = err == nil
	return err
}
