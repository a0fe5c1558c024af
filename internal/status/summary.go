package status

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

// MaxMessage caps a condition's message, in bytes.
const MaxMessage = 1024

// Summary is what a condition tells of one call of a Kit.
type Summary struct {
	Entries report.Entries
	Err     error
	// Copied is the remark at the end of Err on a key that the parent has too.
	Copied string
	// HeldPrunes are the dropped members that wait for the desired ones.
	HeldPrunes []report.Ref

	Done, Teardown, Paused, Stale bool
	// Collected means that the teardown is the garbage collector's.
	Collected bool
	// Unchecked means that the readiness of some object was not asked for.
	Unchecked bool
}

func (s Summary) has(action report.Action) bool {
	return slices.ContainsFunc(s.Entries, func(e report.Entry) bool { return e.Action == action })
}

// Words returns the condition's reason and message.
func (s Summary) Words() (reason, message string) {
	reason = "Progressing"
	if s.Teardown {
		reason = "Deleting"
	}
	heldPrunes := text.Listed("prune held back: ", s.HeldPrunes)
	switch {
	case s.Err != nil:
		// The prunes held back may be the very cause, so the cap must not cut them off.
		cause := object.Clip(s.Err.Error(), MaxMessage*3/4)
		if !strings.Contains(cause, s.Copied) {
			cause = text.Clauses(object.Clip(cause, MaxMessage/2), s.Copied)
		}
		return "Failed", text.Clauses(cause, heldPrunes)
	case s.Paused:
		return "Paused", "reconciliation is paused"
	case s.Stale:
		return reason, "the parent has changed, and is read again"
	case s.Collected:
		return "Deleted", "the members are left to the garbage collector"
	case s.Done && s.Teardown:
		return "Deleted", "no member is left"
	case s.Done:
		all := allAre + "ready"
		if s.Unchecked {
			all = allAre + "applied"
		}
		all = text.Clauses(text.Clauses(all, putOff(s.Entries)), text.Listed("skipped: ", s.with(report.Skipped)))
		return "Ready", text.Clauses(all, text.Listed("kept while in use: ", s.with(report.InUse)))
	case s.has(report.Stuck):
		reason = "DeletionStuck"
	case s.has(report.Paused):
		reason = "Paused"
	}
	waits := cmp.Or(s.Entries.Status().Message, "waiting for the rest of the desired objects")
	return reason, text.Clauses(object.Clip(text.Clauses(waits, putOff(s.Entries)), MaxMessage*3/4), heldPrunes)
}

// with names the objects that have that action.
func (s Summary) with(action report.Action) (refs []report.Ref) {
	for _, e := range s.Entries {
		if e.Action == action {
			refs = append(refs, e.Ref)
		}
	}
	return refs
}

// putOff returns the part of a condition's message that says which replacements wait and why, or "".
func putOff(entries report.Entries) string {
	var all []string
	for i := range entries {
		if e := &entries[i]; e.PutOff != "" {
			all = append(all, e.Ref.String()+" ("+e.PutOff+")")
		}
	}
	if all == nil {
		return ""
	}
	return "replacement put off: " + text.Few(all, 3, ", ")
}
