// Package cache holds what is known of each set's members, and says whether that
// is still true. Only it takes its locks, and it sends no request.
//
// Losing the cache costs requests, and one thing more: a member that was
// stripped of its marker is known only by its cached UID, which is then what
// allows it to be reclaimed, and perhaps pruned.
package cache

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// Entry is what is known about one version of one object. It never changes once stored.
type Entry struct {
	UID types.UID
	// Version is "" for an object that is missing, or whose create may or may not have landed.
	Version string
	// Desired is this process's hash of the desired object and options that the live one was judged against, or 0.
	// For an undesired member, it is of the parent's version when the gate last saw it.
	Desired uint64
	// Applied is the stored digest of that desired object, or else the one on the live object.
	Applied string
	// ServerDrift sums up the ways in which the server's reply differed from what was applied.
	ServerDrift uint64
	// Protected is the hash of the protection that this version was found to have, or 0.
	Protected uint64

	// Watch was running before this version was read, so it will report any later one.
	Watch  WatchID
	Member bool
	// Deleted means that the server has accepted our delete of this UID, which bore the label that is watched.
	Deleted bool
	// Outdated means that Desired was not applied: the object was terminating or paused in an older form.
	Outdated bool
	// Final means that Result holds while Desired and Version stay the same.
	Final bool
	// Writable means that it is a member that is neither terminating nor paused, with no fields to take over.
	Writable bool
	// Exact means that it was judged with the option that removes what others add to a Pod template.
	Exact bool
	// OldPods means that it is a workload that can be ready with Pods of an earlier template, and has some.
	OldPods bool
	// LacksIDLabel means that it was judged against the desired object less the parent's ID label.
	LacksIDLabel bool
	// Traits tell which changes to it an apply alone may not make.
	Traits inplace.Traits
	// PutOffUnder is the hash of the options under which Result says that a replacement is put off.
	PutOffUnder uint32

	// Result is nil for an object that is simply ready.
	Result *report.Entry
	// RecheckAt is when a readiness check wants to run again.
	RecheckAt time.Time
	// Needs is what the live Pod template of a workload names.
	Needs podtemplate.Needs
	// ProvisionalUntil is when a new object's readiness stops being provisional, or nil.
	ProvisionalUntil *time.Time
	// Live is there only if the caller has asked for it, and never for a Secret.
	Live *unstructured.Unstructured
}

// Summary stands in for a member's body from the time that a watch lists it until its parent's first pass.
type Summary struct {
	// Entry lacks only the desired object.
	Entry      Entry
	APIVersion string
	Fields     fields.Fingerprint
	// Managers are the others that own fields.
	Managers []string
	// IDLabels are the values of kubectl's ID label in its templates and selectors.
	IDLabels []string
}

// State is what the cache says about one desired object during one pass.
type State struct {
	Ref report.Ref
	// Cached is nil if nothing is known. Fresh says that the object has not changed since.
	Cached *Entry
	Fresh  bool
	// Exists says that the object is believed to exist. False proves nothing.
	Exists bool
}

// newer reports whether resourceVersion a is known to come after b, both of one resource.
func newer(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// After reports whether e, which may be nil, is known to be of a later version.
func (e *Entry) After(version string) bool { return e != nil && newer(e.Version, version) }
