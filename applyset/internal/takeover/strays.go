package takeover

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Strays are the children that are controlled by a parent and are in no set, for
// Takeover.AllChildren. One list of each kind serves all parents of a Tracker.
// It only nominates: each is read again before it is taken.
type Strays struct {
	// mu is held during a list, which the other parents need too.
	mu sync.Mutex
	// listed is false for a list across namespaces that is not permitted.
	listed  map[search]bool
	byOwner map[types.UID][]report.Ref
}

// search is a list for the children of one kind of parent.
type search struct {
	parent, child schema.GroupKind
	namespace     string
}

func (s *Strays) covers(in search) bool {
	return s.listed[in] || s.listed[search{parent: in.parent, child: in.child}]
}

// load lists a kind, unless that was done: in all namespaces if that is
// permitted, else in the parent's. check is asked first, and returns false to skip the kind.
func (s *Strays) load(ctx context.Context, api kube.API, in search, check func() (bool, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.covers(in) {
		return nil
	}
	if s.listed == nil {
		s.listed, s.byOwner = map[search]bool{}, map[types.UID][]report.Ref{}
	}
	everywhere := search{parent: in.parent, child: in.child}
	if served, err := check(); err != nil || !served {
		if err == nil {
			s.listed[everywhere] = true
		}
		return err
	}
	if _, refused := s.listed[everywhere]; !refused {
		err := s.list(ctx, api, everywhere)
		if !apierrors.IsForbidden(err) {
			return err
		}
		s.listed[everywhere] = false
	}
	return s.list(ctx, api, in)
}

func (s *Strays) list(ctx context.Context, api kube.API, in search) error {
	_, err := api.List(ctx, kube.Query{Kind: in.child.WithVersion(""), Namespace: in.namespace}, func(obj client.Object) {
		ref, owner := object.RefOf(in.child, obj), metav1.GetControllerOfNoCopy(obj)
		if owner != nil && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == in.parent &&
			keys.SetOf(ref, obj) == "" && !slices.Contains(s.byOwner[owner.UID], ref) {
			s.byOwner[owner.UID] = append(s.byOwner[owner.UID], ref)
		}
	})
	if err = kube.IgnoreNotServed(err); err == nil {
		s.listed[in] = true
	}
	return err
}

// settled reports whether the searches are done, and have left nothing for the owner to take.
func (s *Strays) settled(owner types.UID, searches []search) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byOwner[owner]) == 0 && !slices.ContainsFunc(searches, func(in search) bool { return !s.covers(in) })
}

func (s *Strays) of(owner types.UID) []report.Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.byOwner[owner])
}

func (s *Strays) forget(owner types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byOwner, owner)
}
