package waves_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

var (
	errBoom = errors.New("boom")

	unready  = report.Entry{Action: report.Created, Waiting: true}
	rejected = report.Entry{Action: report.Failed, Err: errBoom}
	crashed  = report.Entry{Action: report.Unchanged, Err: errBoom}
	pending  = report.Entry{Action: report.Pending, Waiting: true}
	held     = report.Entry{Action: report.Held, Waiting: true}
)

type answers = map[string]report.Entry

// script is a waves.Func that answers by name, and notes its calls.
type script struct {
	usual   report.Entry
	answers answers
	calls   []string
}

func (s *script) run(_ context.Context, objs []client.Object) (report.Entries, error) {
	s.calls = append(s.calls, rig.Names(objs))
	var entries report.Entries
	for _, obj := range objs {
		entry, ok := s.answers[obj.GetName()]
		if !ok {
			entry = s.usual
		}
		entries = append(entries, entry)
	}
	return entries, entries.Err()
}

func (s *script) log() string { return strings.Join(s.calls, " | ") }

func sorted(t *testing.T, opts waves.Options, objs ...client.Object) waves.Plan {
	t.Helper()
	plan, err := waves.Sort(nil, objs, opts)
	rig.Must(t, err)
	return plan
}

func TestForward(t *testing.T) {
	three := rig.List(cm("a"), rig.Deployment("b"), cm("c", "wave=1"), cm("d", "wave=2"))
	chain := rig.List(cm("a"), cm("b", after("/ConfigMap/a")), cm("c", after("/ConfigMap/b")), rig.Deployment("d"))
	custom := rig.List(rig.CRD("x.io"), rig.Gadget("x.io", "g"), rig.Widget("w"))
	for name, c := range map[string]struct {
		objs          []client.Object
		noWait        bool
		answers       answers
		applied, want string
	}{
		"ready waves pass in one call": {objs: three, applied: "a | b | c | d", want: "created a, created b, created c, created d"},
		"waiting holds later waves, not its own": {objs: three, answers: answers{"a": unready},
			applied: "a | b", want: "created a?, created b, held c?, held d?"},
		"so does a failure": {objs: three, answers: answers{"a": rejected}, applied: "a | b", want: "failed a!, created b, held c?, held d?"},
		"the last wave is waited for too": {objs: three, answers: answers{"d": unready},
			applied: "a | b | c | d", want: "created a, created b, created c, created d?"},
		"dependents are held, and theirs": {objs: chain, answers: answers{"a": unready}, applied: "a | d", want: "created a?, held b?, held c?, created d"},
		"a custom resource waits for its CRD": {objs: custom, answers: answers{"gadgets.x.io": unready},
			applied: "gadgets.x.io | w", want: "created gadgets.x.io?, created w, held g?"},
		"a failed Namespace holds its contents": {objs: rig.List(rig.Namespace("ns"), rig.In("ns", cm("a")), cm("b")), answers: answers{"ns": rejected},
			applied: "ns | b", want: "failed ns!, created b, held a?"},
		"NoWait passes over readiness": {objs: three, noWait: true, answers: answers{"a": unready, "b": crashed},
			applied: "a | b | c | d", want: "created a, unchanged b, created c, created d"},
		"NoWait stops at a failed write": {objs: three, noWait: true, answers: answers{"b": rejected},
			applied: "a | b", want: "created a, failed b!, held c?, held d?"},
		"NoWait stops at a write that is put off": {objs: three, noWait: true, answers: answers{"c": pending},
			applied: "a | b | c", want: "created a, created b, pending c?, held d?"},
		"NoWait still waits for a CRD": {objs: custom, noWait: true, answers: answers{"gadgets.x.io": unready},
			applied: "gadgets.x.io | w", want: "created gadgets.x.io?, created w, held g?"},
		"the wait annotation is for one object": {objs: rig.List(cm("a", "wait=false"), cm("b", "wave=1"), cm("c", "wave=2")),
			answers: answers{"a": unready, "b": unready}, applied: "a | b", want: "created a, created b?, held c?"},
	} {
		t.Run(name, func(t *testing.T) {
			apply := script{usual: report.Entry{Action: report.Created}, answers: c.answers}
			entries, err := sorted(t, waves.Options{NoWait: c.noWait}, c.objs...).Forward(t.Context(), apply.run, nil)
			rig.Equal(t, "applied", apply.log(), c.applied)
			rig.Equal(t, "entries", outcomes(entries), c.want)
			rig.Equal(t, "failed", errors.Is(err, errBoom), strings.Contains(c.want, "!"))
		})
	}
}

func TestForwardGivesHeldObjectsToRepair(t *testing.T) {
	plan := sorted(t, waves.Options{}, cm("a"), cm("b", after("/ConfigMap/a")), cm("c", after("/ConfigMap/b")), cm("d", "wave=1"), cm("e", "wave=2"))
	apply := script{usual: unready}
	repair := script{usual: held, answers: answers{"b": {Action: report.Unchanged}, "d": {Action: report.Configured}}}
	entries, err := plan.Forward(t.Context(), apply.run, repair.run)
	rig.Must(t, err)
	rig.Equal(t, "applied", apply.log(), "a")
	rig.Equal(t, "repaired", repair.log(), "b | c | d | e")
	rig.Equal(t, "entries", outcomes(entries), "created a?, unchanged b, held c?, configured d, held e?")
	rig.Equal(t, "c", entries[2].Wave+": "+entries[2].Message, "wave 0: waits for ConfigMap b")
	rig.Equal(t, "e", entries[4].Wave+": "+entries[4].Message, "wave 2: waits for wave 0")
}

func TestForwardEndsOnABrokenFunction(t *testing.T) {
	plan := sorted(t, waves.Options{}, cm("a"), cm("b", "wave=1"), cm("c", "wave=2"))
	for want, failure := range map[string]error{"boom": errBoom, "0 entries for 1 objects": nil} {
		apply := script{usual: report.Entry{Action: report.Created}}
		entries, err := plan.Forward(t.Context(), func(ctx context.Context, objs []client.Object) (report.Entries, error) {
			if rig.Names(objs) == "b" {
				return nil, failure
			}
			return apply.run(ctx, objs)
		}, apply.run)
		rig.WantError(t, err, want)
		rig.Equal(t, "calls", apply.log(), "a")
		rig.Equal(t, "entries", outcomes(entries), "created a")
	}
}

func TestNoCallerCanChangeAPlan(t *testing.T) {
	plan := sorted(t, waves.Options{}, cm("a"))
	plan.Steps()[0].Objects[0] = cm("b")
	_, err := plan.Forward(t.Context(), func(_ context.Context, objs []client.Object) (report.Entries, error) {
		objs[0] = cm("c")
		return make(report.Entries, 1), nil
	}, nil)
	rig.Must(t, err)
	rig.Equal(t, "plan", outline(plan), "wave 0: a")
}
