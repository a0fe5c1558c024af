package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// patience only ends a step that is not going to happen.
const patience = 90 * time.Second

// demo has the means to act on the cluster, and to see what the operator does.
type demo struct {
	cluster *clustertest.Cluster
	user    client.Client

	// These three see the operator alone.
	requests clustertest.Recorder
	metrics  *prometheus.Registry
	changes  changeLog
}

func say(who, format string, args ...any) {
	fmt.Printf("   %-10s %s\n", who, fmt.Sprintf(format, args...))
}

func note(text string) action {
	return func(context.Context) error {
		say("checked", "%s", text)
		return nil
	}
}

func eventually(check action) action {
	return func(ctx context.Context) error {
		deadline := time.Now().Add(patience)
		for {
			if err := check(ctx); err == nil || time.Now().After(deadline) {
				return err
			}
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(50 * time.Millisecond):
			}
		}
	}
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

func (d *demo) patch(what string, obj client.Object, patch string) action {
	return func(ctx context.Context) error {
		say("you", "%s", what)
		return d.user.Patch(ctx, clone(obj), client.RawPatch(types.MergePatchType, []byte(patch)))
	}
}

// status waits for a Ready condition of the current generation, and shows it.
func (d *demo) status(reason, part string) action {
	return eventually(func(ctx context.Context) error {
		bundle := shop.DeepCopy()
		if err := d.user.Get(ctx, client.ObjectKeyFromObject(shop), bundle); err != nil {
			return err
		}
		c := meta.FindStatusCondition(bundle.Status.Conditions, "Ready")
		if c == nil || c.ObservedGeneration != bundle.Generation || c.Reason != reason || !strings.Contains(c.Message, part) {
			return fmt.Errorf("the Bundle's condition is %+v, not %s with %q", c, reason, part)
		}
		say("status", "%s: %s", c.Reason, c.Message)
		return nil
	})
}

// exist checks that the objects are there, and are not being deleted.
func (d *demo) exist(objs ...client.Object) action {
	return func(ctx context.Context) error {
		for _, obj := range objs {
			live := clone(obj)
			if err := d.user.Get(ctx, client.ObjectKeyFromObject(obj), live); err != nil {
				return err
			}
			if live.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%T %s is being deleted", obj, obj.GetName())
			}
		}
		return nil
	}
}

func (d *demo) absent(objs ...client.Object) action {
	return func(ctx context.Context) error {
		for _, obj := range objs {
			if err := d.user.Get(ctx, client.ObjectKeyFromObject(obj), clone(obj)); err == nil {
				return fmt.Errorf("%T %s exists", obj, obj.GetName())
			} else if !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	}
}

// passes counts the finished calls of Sync and Teardown, from the library's metrics.
func (d *demo) passes() (n int) {
	families, _ := d.metrics.Gather() // a failure counts none, and the step that waits for a pass then fails
	for _, family := range families {
		if family.GetName() == "reconcilekit_call_duration_seconds" {
			for _, series := range family.GetMetric() {
				n += int(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return n
}
