package applyset

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// createOnly is a resourceVersion that no object has. The server ignores it
// when it creates, and answers 409 otherwise, so a first apply is its own adoption check.
const createOnly = "1"

func (s *Set) create(ctx context.Context, it *item, m mode) (report.Entry, error) {
	if m == repairing && !it.applied() {
		return held(it), nil
	}
	obj := s.bodyFor(it, nil)
	if m != previewing {
		if err := s.confirm(ctx); err != nil {
			return report.Entry{}, err
		}
	}
	if hook := s.OnCreate[it.ref]; hook != nil {
		create, err := hook(ctx, obj, m == previewing)
		if err != nil {
			return report.Entry{}, err
		}
		if !create {
			return s.conclude(it, nil, report.Entry{Ref: it.ref, Action: report.Unchanged}), nil
		}
	}
	if m != previewing {
		return s.write(ctx, it, obj, "", createOnly)
	}
	entry := report.Entry{Ref: it.ref, Action: report.Created}
	_, err := s.tracker.api.apply(ctx, it.res, obj, true, true)
	if apierrors.IsNotFound(err) && s.byRef[object.NamespaceRef(it.ref.Namespace)] != nil {
		entry.Message, err = "not validated, as its Namespace is yet to be created", nil
	}
	return entry, err
}

// write applies obj to that version of that object, and to no other.
func (s *Set) write(ctx context.Context, it *item, obj *unstructured.Unstructured, uid types.UID, version string) (report.Entry, error) {
	if err := s.confirm(ctx); err != nil {
		return report.Entry{}, err
	}
	obj.SetUID(uid)
	obj.SetResourceVersion(version)
	live, err := s.tracker.api.apply(ctx, it.res, obj, !s.opts.NoForce || uid == "", false)
	if err != nil {
		if it.ownership == "" && (it.known == nil || !it.known.member) && mayHaveLanded(err) {
			s.keep(it, &memo{member: true}) // so that dropping it leads to a list, even if no watch tells of it
		}
		return report.Entry{}, err
	}
	if it.ownership == "" && keys.SetOf(it.ref, live) != s.id {
		return report.Entry{}, errors.New("the server dropped its membership label or marker, so it cannot be tracked")
	}
	if len(it.ignore) > 0 {
		obj = s.bodyFor(it, live)
	}
	// Whatever still differs is the work of the server or a webhook, and applying again would not change it.
	entry := s.settle(ctx, it, live, fields.Compare(s.tracker.hasher, obj.Object, live.Object, s.tracker.name).Sum)
	switch {
	case uid == "":
		entry.Action = report.Created
	case live.GetResourceVersion() != version:
		entry.Action = report.Configured
	}
	return entry, nil
}

func mayHaveLanded(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError && !fail.IsSchemaMismatch(err)
}

// compare reports whether live needs no apply.
func (s *Set) compare(it *item, live *unstructured.Unstructured) (fields.Drift, bool) {
	drift := fields.Compare(s.tracker.hasher, s.bodyFor(it, live).Object, live.Object, s.tracker.name)
	m := it.known
	same := drift.Sum == 0 || m != nil && m.uid == live.GetUID() && m.hash == it.hash && m.tolerated == drift.Sum
	return drift, same && !s.canFold(live)
}

func (s *Set) canFold(live *unstructured.Unstructured) bool {
	return fields.CanFold(live.Object, s.earlierManagers(), s.tracker.name)
}

func (s *Set) update(ctx context.Context, it *item, live *unstructured.Unstructured, m mode) (report.Entry, error) {
	drift, fine := s.compare(it, live)
	if fine {
		return s.settle(ctx, it, live, drift.Sum), nil
	}
	if m.held() && !s.current(it, live, drift) {
		if keys.SetOf(it.ref, live) == s.id {
			s.keep(it, s.glimpse(live, it.watcher))
		}
		return held(it), nil
	}
	if was, is := object.Annotation(live, RevisionAnnotation), object.Annotation(it.obj, RevisionAnnotation); was != is && was != "" && is != "" {
		return s.replace(ctx, it, live, m, fail.Permanent(it.ref, "its revision has changed"))
	}
	var entry report.Entry
	var err error
	if m == previewing {
		entry, err = s.previewUpdate(ctx, it, live)
	} else {
		folded := s.canFold(live)
		if folded {
			if live, err = s.fold(ctx, it, live); err != nil {
				return report.Entry{}, err
			}
		}
		if entry, err = s.write(ctx, it, s.bodyFor(it, live), live.GetUID(), live.GetResourceVersion()); folded && err == nil {
			entry.Action = report.Configured
		}
	}
	if !fail.IsFieldRejection(err) {
		return entry, err
	}
	if drift, _ = s.compare(it, live); drift.Owned && it.gvk.GroupKind() != object.Secret && object.Annotation(live, digestKey) == it.form {
		// This very form was applied, and a webhook rewrote an immutable field. It would do so to a replacement too.
		if change, needed := s.bookkeeping(it, live).Against(live); needed {
			return s.patchThenSettle(ctx, it, live, change, m)
		}
		return s.settle(ctx, it, live, drift.Sum), nil
	}
	return s.replace(ctx, it, live, m, err)
}

// current reports whether live was applied in the desired form, so that what differs is drift.
func (s *Set) current(it *item, live *unstructured.Unstructured, drift fields.Drift) bool {
	if it.applied() {
		return true
	}
	// A Secret's digest leaves out its values. One that differs while we own it is a change of ours.
	return object.Annotation(live, digestKey) == it.form && (it.gvk.GroupKind() != object.Secret || !drift.Owned)
}

func (s *Set) fold(ctx context.Context, it *item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if err := s.confirm(ctx); err != nil {
		return nil, err
	}
	data, err := fields.Fold(live, s.earlierManagers(), s.tracker.name)
	if err != nil {
		return nil, fmt.Errorf("taking over its field managers: %w", err)
	}
	return s.tracker.api.patch(ctx, it.res, live, types.JSONPatchType, data)
}

// replace handles an update that the server refuses.
func (s *Set) replace(ctx context.Context, it *item, live *unstructured.Unstructured, m mode, refusal error) (report.Entry, error) {
	if s.Replace == nil {
		return report.Entry{}, refusal
	}
	fresh := s.bodyFor(it, nil)
	if err := s.tracker.api.validateNew(ctx, it.res, fresh); fail.IsFieldRejection(err) {
		return report.Entry{}, err
	} else if err != nil {
		return report.Entry{}, fail.Both(it.ref, refusal, err)
	}
	if m != previewing {
		if err := s.confirm(ctx); err != nil {
			return report.Entry{}, err
		}
	}
	s.replacing.Lock()
	entry := s.Replace(ctx, it.obj, live, m == previewing)
	s.replacing.Unlock()
	switch {
	case entry.Action == "":
		return report.Entry{}, refusal
	case entry.Action != report.Deleted:
		if entry.Err != nil {
			return report.Entry{}, fail.Both(it.ref, refusal, entry.Err)
		}
		return entry, nil
	case m == previewing:
		entry.Action, entry.Diff = report.Recreated, diff(it, fields.Applied(live.Object, s.tracker.name), fresh.Object)
		return entry, nil
	}
	s.keep(it, &memo{uid: live.GetUID(), version: live.GetResourceVersion(), member: true, hash: it.hash, form: it.form})
	if entry.Waiting {
		entry.Message = "it is created again once the old one is gone"
		return entry, nil
	}
	entry, err := s.create(ctx, it, applying)
	if entry.Action == report.Created {
		entry.Action = report.Recreated
	}
	return entry, err
}
