package applyset_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestApplyTakesObjectsInAnyForm(t *testing.T) {
	b := newBench(t, applyset.Config{})
	build := func(data map[string]string) []client.Object {
		objs, err := applyset.FromApplyConfigurations(corev1ac.ConfigMap("config", "").WithData(data))
		rig.Must(t, err)
		loose := cm("loose")
		loose.Object["data"] = data // no JSON value, so DeepCopy would panic
		return append(objs, loose, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "typed"}, Data: data})
	}
	desired := build(map[string]string{"a": "1", "b": "2"})
	before := fmt.Sprint(desired)
	b.apply("created config, created loose, created typed", desired...)
	rig.Equal(t, "the caller's objects", fmt.Sprint(desired), before)

	b.restart(applyset.Config{})
	b.Reset()
	b.apply("unchanged config, unchanged loose, unchanged typed", desired...)
	rig.Equal(t, "writes", len(b.Writes()), 0)

	set := b.apply("configured config, configured loose, configured typed", build(map[string]string{"a": "3"})...)
	for _, obj := range desired {
		b.WantField(cm(obj.GetName()), "data", "map[a:3]")
		got := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: obj.GetName()}}
		rig.Must(t, set.Get(t.Context(), got))
		rig.Equal(t, "Get", fmt.Sprint(got.UID, got.Data), fmt.Sprint(b.Get(cm(obj.GetName())).GetUID(), map[string]string{"a": "3"}))
	}
}

func TestOneBadMemberDoesNotStopTheRest(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.apply("created old", cm("old"))
	b.Create(rig.Set(cm("theirs"), "data.key", "theirs"))
	desired := rig.List(cm("first"), cm("Invalid"), rig.Set(cm("typo"), "dtaa", "x"), rig.Gadget("nowhere.example.com", "unknown"), cm("theirs"), cm("last"))

	set := b.open(desired...)
	entries, err := set.Apply(t.Context(), desired)
	rig.Equal(t, "entries", rig.Outcomes(entries), "created first, failed Invalid, failed typo, failed unknown, failed theirs, created last")
	rig.WantError(t, err, "/Invalid", "/typo", "dtaa", "/unknown", "no such kind", "/theirs")
	for i, want := range []bool{true, true, false, false} {
		rig.Equal(t, entries[i+1].Ref.Name+" is permanent", report.IsPermanent(entries[i+1].Err), want)
	}
	rig.Equal(t, "ErrNotMember", errors.Is(entries[4].Err, applyset.ErrNotMember), true)
	b.Want(rig.Intact, cm("first"), cm("last"))
	b.WantField(cm("theirs"), "data.key", "theirs")
	b.wantRecord("ConfigMap", "")
	_, err = set.Dropped(t.Context())
	rig.WantError(t, err, "nothing is pruned")

	set = b.open(cm("Invalid"))
	_, err = set.Apply(t.Context(), set.Desired())
	rig.WantError(t, err, "/Invalid")
	_, err = set.Dropped(t.Context())
	rig.WantError(t, err, "after a failed apply")
}

func TestConcurrencyIsBounded(t *testing.T) {
	const limit = 3
	b := newBench(t, applyset.Config{Concurrency: limit})
	var flying atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	patience, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	b.inject(func(req clustertest.Request, send func() error) error {
		if req.Verb != "apply" {
			return nil
		}
		defer flying.Add(-1)
		if n := flying.Add(1); n > limit {
			return fmt.Errorf("%d applies are in flight", n)
		} else if n == limit {
			fill()
		}
		select {
		case <-full:
			return send()
		case <-patience.Done():
			return errors.New("the limit was never reached")
		}
	})
	desired := configMaps(30)
	_, err := b.open(desired...).Apply(t.Context(), desired)
	rig.Must(t, err)
	rig.Equal(t, "applies", b.count("apply", "configmaps"), len(desired))
}

func TestReadyShapesTheEntries(t *testing.T) {
	b := newBench(t, applyset.Config{Ready: func(_ context.Context, live *rig.Object) (report.Status, error) {
		if live.GetName() == "sick" {
			return report.Status{}, errors.New("no pulse")
		}
		return report.Status{Done: rig.Field(live, "data.up") != nil, Message: "starting"}, nil
	}})
	entries, err := b.open(cm("a"), cm("sick")).Apply(t.Context(), rig.List(cm("a"), cm("sick")))
	rig.WantError(t, err, "/sick: no pulse")
	rig.Equal(t, "entries", rig.Outcomes(entries), "created a?, created sick")
	rig.Equal(t, "message", entries[0].Message, "starting")
	rig.Equal(t, "polls, as there is no watch", entries.Status().RetryAfter > 0, true)

	b.Patch(cm("a"), `data: {up: "yes"}`)
	b.apply("unchanged a", cm("a"))
}

func TestPreviewAndRepairRollNothingOut(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.apply("created changed, created drifted", cm("changed"), cm("drifted"))
	b.Patch(cm("drifted"), `data: {key: edited}`)
	desired := rig.List(rig.Set(cm("changed"), "data.key", "new"), cm("drifted"), rig.Widget("new"))

	b.Reset()
	entries, err := b.open(desired...).Preview(t.Context(), desired)
	rig.Must(t, err)
	rig.Equal(t, "preview", rig.Outcomes(entries), "configured changed, configured drifted, created new")
	rig.Equal(t, "diff", strings.Join(entries[0].Diff, "\n"), `~ data.key: "value" -> "new"`)
	rig.Equal(t, "writes", len(b.Writes()), 0)

	entries, err = b.open(desired...).Repair(t.Context(), desired, false)
	rig.Must(t, err)
	rig.Equal(t, "repair", rig.Outcomes(entries), "held changed?, configured drifted, held new?")
	b.WantField(cm("changed"), "data.key", "value")
	b.WantField(cm("drifted"), "data.key", "value")
}

func TestARefusedReplaceOfASecretSaysWhy(t *testing.T) {
	b := newBench(t, applyset.Config{})
	secret := rig.Set(rig.Secret("key"), "immutable", true)
	b.apply("created key", secret)

	set := b.open(rig.Set(secret, "stringData.key", "other"))
	set.Replace = func(_ context.Context, _, live client.Object, _ bool) report.Entry {
		ref := report.Ref{Kind: "Secret", Namespace: b.NS, Name: live.GetName()}
		return report.Entry{Ref: ref, Action: report.Kept, Err: &report.Error{Ref: ref, Err: errors.New("it cannot be recreated")}}
	}
	_, err := set.Apply(t.Context(), set.Desired())
	rig.WantError(t, err, "it cannot be recreated", "data: FieldValueForbidden")
}
