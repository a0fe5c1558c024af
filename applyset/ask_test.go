package applyset_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

// asking is a bench whose BeforeChange gives a set answer.
type asking struct {
	*bench
	answer report.Status
	err    error
	asked  []report.Change
}

// pass returns the entry, and whether the object was written to.
func (a *asking) pass(desired *rig.Object) (entry report.Entry, wrote bool) {
	a.T.Helper()
	a.Reset()
	a.asked = nil
	set, err := a.tracker.Open(a.T.Context(), a.parent, rig.List(desired), applyset.Options{Adopt: true,
		BeforeChange: func(_ context.Context, change report.Change) (report.Status, error) {
			a.asked = append(a.asked, change)
			return a.answer, a.err
		}})
	rig.Must(a.T, err)
	entries, _ := set.Apply(a.T.Context(), set.Desired())
	for _, req := range a.Writes() {
		wrote = wrote || req.Name == desired.GetName()
	}
	return entries[0], wrote
}

func (a *asking) want(desired *rig.Object, want string) report.Entry {
	a.T.Helper()
	entry, wrote := a.pass(desired)
	rig.Equal(a.T, "the pass", fmt.Sprintf("%s, asked %d, wrote %t", entry.Action, len(a.asked), wrote), want)
	return entry
}

func TestTheCallerIsAskedBeforeEachChangeAndNothingElse(t *testing.T) {
	a := &asking{bench: newBench(t, applyset.Config{}), answer: report.Status{Message: "draining", RetryAfter: time.Minute}}
	web := rig.Deployment("web")
	a.want(web, "created, asked 0, wrote true")
	a.want(web, "unchanged, asked 0, wrote false")

	smaller := rig.Set(web, "spec.replicas", int64(1))
	entry := a.want(smaller, "pending, asked 1, wrote false")
	rig.Equal(t, "the entry", fmt.Sprintf("%t %s %s", entry.Waiting, entry.Message, entry.RetryAfter), "true draining 1m0s")
	change := a.asked[0]
	rig.Equal(t, "the change", fmt.Sprint(rig.Field(change.Live, "spec.replicas"), rig.Field(change.Desired, "spec.replicas"), change.Diff, change.RestartReason), "2 1 [~ spec.replicas: 2 -> 1]")
	a.want(web, "unchanged, asked 0, wrote false")

	// An apply of this is refused, and a patch mends that.
	recreating := rig.Set(web, "spec.strategy.type", "Recreate")
	a.want(recreating, "pending, asked 1, wrote false")
	a.want(rig.Set(web, "spec.template.metadata.labels.new", "x"), "pending, asked 1, wrote false")
	rig.WantText(t, a.asked[0].RestartReason, "its Pod template changes")
	a.want(rig.Set(web, "spec.replicas", int64(-1)), "failed, asked 0, wrote false")

	a.Patch(web, `spec: {replicas: 9}`)
	a.want(web, "pending, asked 1, wrote false")
	a.err = errors.New("the database does not answer")
	rig.WantError(t, a.want(web, "failed, asked 1, wrote false").Err, "Deployment.apps", "BeforeChange: the database does not answer")
	a.answer, a.err = report.Status{Done: true}, nil
	a.want(recreating, "configured, asked 1, wrote true")
}

func TestAnAdoptionThatChangesNothingElseIsNotAskedAbout(t *testing.T) {
	a := &asking{bench: newBench(t, applyset.Config{})}
	a.Create(rig.Secret("token"))
	a.want(rig.Secret("token"), "configured, asked 0, wrote true")
	a.want(rig.Set(rig.Secret("token"), "stringData.key", "hunter2"), "pending, asked 1, wrote false")
	rig.Equal(t, "the diff", strings.Join(a.asked[0].Diff, ""), "~ data.key: *** -> ***")
}

func TestAnAnswerCountsOnlyForTheObjectThatWasShown(t *testing.T) {
	a := &asking{bench: newBench(t, applyset.Config{}), answer: report.Status{Done: true}}
	web := rig.Deployment("web")
	a.want(web, "created, asked 0, wrote true")
	a.inject(func(req clustertest.Request, _ func() error) error {
		if req.IsWrite() && a.answer.Done {
			a.Patch(web, `spec: {replicas: 9}`)
			a.answer.Done = false
		}
		return nil
	})
	a.want(rig.Set(web, "spec.replicas", int64(3)), "pending, asked 2, wrote true")
	a.WantField(web, "spec.replicas", 9)
}
