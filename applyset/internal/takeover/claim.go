package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// ErrNotMember is the refusal of an object that exists, but outside the set.
var ErrNotMember = errors.New("it exists outside this set")

// Claim says on what terms the set may write to live, which bears m's name.
func (t *Takeover) Claim(ctx context.Context, m *members.Member, live *unstructured.Unstructured) converge.Claim {
	claim := converge.Claim{Refusal: t.refusal(ctx, m, live)}
	// A member that moves here from another set would be collected with that one's parent.
	if marker := keys.ReadMarker(live); marker.Set != t.Marks.ID && slices.Contains(t.Options.Sets, marker.Set) {
		claim.FormerOwner = marker.Parent
	}
	return claim
}

func (t *Takeover) refusal(ctx context.Context, m *members.Member, live *unstructured.Unstructured) error {
	label, marker := live.GetLabels()[keys.PartOf], keys.ReadMarker(live)
	// A marker that names another object was copied, and so was the label beside it.
	copied := marker.Set != "" && marker.Set == label && marker.Self != m.Ref
	if label != "" && label != t.Marks.ID && !copied {
		if slices.Contains(t.Options.Sets, label) {
			return nil
		}
		if err := t.checkOtherSet(ctx, label, marker); err != nil {
			return err
		}
	}
	if marker.Set == t.Marks.ID && marker.Self == m.Ref && label == t.Marks.ID {
		return nil
	}
	if m.Cached != nil && m.Cached.Member && m.Cached.UID == live.GetUID() || t.inherits(live) {
		return nil
	}
	if alias, err := t.isAlias(ctx, m, live, marker); alias || err != nil {
		return err
	}
	if c := metav1.GetControllerOfNoCopy(live); c != nil && c.UID != t.Marks.Owner.UID && !converge.RefersTo(m.Object, c.UID) {
		return fmt.Errorf("%w, and is controlled by %s %s", ErrNotMember, c.Kind, c.Name)
	}
	linkDesired := object.Annotation(m.Object, keys.Owner) == object.Annotation(live, keys.Owner)
	if link, ok := keys.ReadLink(m.Ref, live); ok && link.Owner() != t.Parent.Ref && !linkDesired {
		return fmt.Errorf("%w, and is owned by %s", ErrNotMember, link.Owner())
	}
	released := marker.Set == t.Marks.ID && marker.Self == m.Ref
	// A controller that copied the label owns it on the copy.
	stripped := marker.Set == "" && label == t.Marks.ID && t.Marks.Wrote(live, "labels", keys.PartOf)
	// Package apply has made it for this parent. In another cluster, that name is somebody else's.
	maker, signed := keys.SignedFor(m.Ref, live)
	made := signed && maker == t.Parent.Ref && t.Parent.Set.Target == ""
	switch {
	case made, stripped, released && !signed:
		return nil
	case !released && !t.Adopt && m.GVK.GroupKind() != object.Namespace:
		return fmt.Errorf("%w; turn on adoption (Adopt) to take it in", ErrNotMember)
	case signed:
		return t.checkMaker(ctx, maker)
	}
	return nil
}

// checkMaker refuses what package apply has made for another owner, unless that is gone. The owner is in the members' cluster.
func (t *Takeover) checkMaker(ctx context.Context, maker report.Ref) error {
	key := client.ObjectKey{Namespace: maker.Namespace, Name: maker.Name}
	live, err := t.Kinds.Read(ctx, object.GroupKind(maker).WithVersion(""), key)
	switch {
	case kube.IgnoreNotServed(err) != nil:
		return fmt.Errorf("looking for %s, for which it was made: %w", maker, err)
	case live != nil:
		return fmt.Errorf("%w: %s", ErrNotMember, keys.MadeFor(maker))
	}
	return nil
}

// checkOtherSet refuses a member of another set, unless it is to be adopted and its parent has left it behind.
func (t *Takeover) checkOtherSet(ctx context.Context, set string, marker keys.Marker) error {
	if marker.Set != set {
		return fmt.Errorf("%w, in the set %s", ErrNotMember, set)
	}
	if t.Adopt {
		if abandoned, err := t.Past.IsAbandoned(ctx, marker); abandoned || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w, in the set %s of %s", ErrNotMember, set, marker.Parent)
}

// isAlias reports whether live is our member as served under a second group.
func (t *Takeover) isAlias(ctx context.Context, m *members.Member, live *unstructured.Unstructured, marker keys.Marker) (bool, error) {
	twin := marker.Self
	twin.Group = m.Ref.Group
	if marker.Set != t.Marks.ID || twin != m.Ref || marker.Self == m.Ref || !t.Parent.Record.Scope.Has(record.PairOf(marker.Self)) {
		return false, nil
	}
	res, err := t.Kinds.Find(ctx, schema.GroupVersionKind{Group: marker.Self.Group, Kind: twin.Kind})
	if err != nil {
		return false, err
	}
	other, err := t.Kinds.Get(ctx, res, twin.Namespace, twin.Name)
	return other != nil && other.GetUID() == live.GetUID(), err
}
