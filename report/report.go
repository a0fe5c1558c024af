// Package report is the vocabulary that the other packages share: which object
// ([Ref]), what happened to it ([Entry]), and what went wrong ([Error]).
//
// Waiting is a result and failure is an error. Each call that acts on several
// objects returns [Entries] together with the joined errors of those entries.
//
// The usual mistake is to read a nil error as "finished". Ask [Entries.Done].
package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/text"
)

// Ref identifies an object. It has no version, because an object is the same
// under each of them. Namespace is empty for a cluster-scoped kind.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// String returns a form such as "Deployment.apps shop/web".
func (r Ref) String() string {
	s := r.Kind
	if r.Group != "" {
		s += "." + r.Group
	}
	if r.Namespace != "" {
		return s + " " + r.Namespace + "/" + r.Name
	}
	return s + " " + r.Name
}

// Compare orders by kind, group, namespace and name, for [slices.SortFunc].
func (r Ref) Compare(o Ref) int {
	if r.Kind != o.Kind || r.Group != o.Group {
		return cmp.Or(strings.Compare(r.Kind, o.Kind), strings.Compare(r.Group, o.Group))
	}
	if r.Namespace != o.Namespace {
		return strings.Compare(r.Namespace, o.Namespace)
	}
	return strings.Compare(r.Name, o.Name)
}

// Action is what one call did to one object. Later releases may add values.
type Action string

// The actions. The first five are changes to the cluster.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Recreated  Action = "recreated"
	Deleted    Action = "deleted"
	Kept       Action = "kept" // released instead of deleted

	Unchanged Action = "unchanged"
	InUse     Action = "in-use"    // it is dropped, but a desired object or its Pods need it
	Pending   Action = "pending"   // its turn has come, but nothing can be done yet
	Held      Action = "held"      // its turn has not come
	Stuck     Action = "stuck"     // terminating for longer than the timeout
	Skipped   Action = "skipped"   // desired, but not meant for this cluster; Message says why
	Throttled Action = "throttled" // it never stays as desired, so its next write is delayed
	Paused    Action = "paused"
	Failed    Action = "failed"
)

// Changed reports whether the action wrote to the cluster.
func (a Action) Changed() bool {
	return a == Created || a == Configured || a == Recreated || a == Deleted || a == Kept
}

// Status is the answer of a readiness check or a clean-up. The zero value
// means "not yet".
type Status struct {
	Done bool
	// Message says what it waits for. Keep it the same while nothing changes:
	// it ends up in a condition.
	Message string
	// RetryAfter asks to be run again after this long, even if no event comes.
	RetryAfter time.Duration
	// Provisional is set with Done for a new object whose controller may not have seen it yet.
	// For this long, the object counts as ready only if nothing comes after it in the order.
	Provisional time.Duration
}

// Entry is the outcome for one object.
type Entry struct {
	Ref    Ref
	Action Action
	// Wave is the object's place in the order, such as "wave 2" or "stage db".
	Wave string
	// Waiting is true if the object has not reached its goal: ready, or gone.
	Waiting bool
	// Message says what it waits for, or why it was kept.
	Message string
	// Since is the deletionTimestamp of a terminating object.
	Since time.Time
	// RetryAfter is set when no watch event will tell when to look again.
	RetryAfter time.Duration
	// Provisional is what is left of [Status.Provisional]. Later waves and a prune wait for it.
	Provisional time.Duration
	// Diff has one line for each changed field. A preview fills it, and so does a write that
	// takes over an earlier manager's fields, or that removes a field which was in its way.
	Diff []string
	// RestartReason says why the change restarts Pods, and is empty if it does not. A
	// preview fills it for built-in workloads, and so does a restart for changed data.
	RestartReason string
	// Orphans is set for a recreate that leaves the object's dependents, such as its Pods, running.
	Orphans bool
	// PutOff says why the object is not replaced yet, though only that can give it its desired
	// immutable fields. By itself it holds nothing back: see Waiting.
	PutOff string
	// Fight is set with the action Throttled.
	Fight *Fight
	// Err is an [*Error]. With an action other than Failed, the write went
	// through but the object reports failure, as a failed Job does.
	Err error
}

// Fight names a field that does not stay as desired.
type Fight struct {
	// Field is a path, or "object" if no one field is the cause.
	Field string
	// Manager is the other field manager. It is "" if the field or the object is
	// removed, or if it is the desired value that keeps changing.
	Manager string
	// Ready means that the object is ready, and that only the repair of drift is put off. It holds no later wave.
	Ready bool
}

// String returns one line for people. It includes the time since a deletion
// began, so it does not belong in a condition.
func (e Entry) String() string {
	s := string(e.Action) + " " + e.Ref.String()
	if e.Err != nil {
		return s + ": " + strings.TrimPrefix(e.Err.Error(), e.Ref.String()+": ")
	}
	if e.Message != "" {
		s += ": " + e.Message
	}
	if !e.Since.IsZero() {
		s += " (for " + max(time.Since(e.Since), 0).Round(time.Second).String() + ")"
	}
	return s
}

// Entries are outcomes, in the order in which the objects were handled.
type Entries []Entry

// Done reports whether no object is waiting or has failed.
func (es Entries) Done() bool {
	return !slices.ContainsFunc(es, func(e Entry) bool { return e.Waiting || e.Err != nil })
}

// Err joins the entries' errors. Its text names the first few and counts the rest.
func (es Entries) Err() error {
	var errs joined
	for i := range es {
		if es[i].Err != nil {
			errs = append(errs, es[i].Err)
		}
	}
	if errs == nil {
		return nil
	}
	return &errs
}

// Status sums up the entries, as a finalizer step or a condition needs them. Its
// message names the first few objects that are waited for, and its delay is the
// shortest that an entry asks for.
func (es Entries) Status() Status {
	status := Status{Done: es.Done()}
	var due, held []string
	for i := range es {
		e := &es[i]
		if e.RetryAfter > 0 && (status.RetryAfter == 0 || e.RetryAfter < status.RetryAfter) {
			status.RetryAfter = e.RetryAfter
		}
		if !e.Waiting {
			continue
		}
		name := e.Ref.String()
		if e.Message != "" {
			name += " (" + e.Message + ")"
		}
		if e.Action == Held {
			held = append(held, name)
		} else {
			due = append(due, name)
		}
	}
	if due == nil {
		due = held
	}
	if due != nil {
		status.Message = "waiting for " + text.Few(due, 3, ", ")
	}
	return status
}
