package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/examples/bundle/internal/operator"
)

const (
	namespace = "default"
	hold      = "example.com/backup"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

// The objects of sample.yaml. They only name things, and are never read into.
var (
	shop     = &operator.Bundle{ObjectMeta: named("shop")}
	settings = &corev1.ConfigMap{ObjectMeta: named("settings")}
	db       = &appsv1.Deployment{ObjectMeta: named("db")}
	web      = &appsv1.Deployment{ObjectMeta: named("web")}
	service  = &corev1.Service{ObjectMeta: named("web")}
	banner   = &corev1.ConfigMap{ObjectMeta: named("banner")}
)

// An action does or checks one thing, and fails if that does not come about.
type action func(context.Context) error

func (d *demo) play(ctx context.Context) error {
	for i, step := range []struct {
		title   string
		actions []action
	}{
		{"An app rolls out in waves", []action{
			d.createSample,
			d.status("Progressing", "default/db"), d.exist(settings, db), d.absent(web, service, banner),
			d.markReady(db),
			d.status("Progressing", "default/web"), d.exist(web, service), d.absent(banner),
			d.markReady(web),
			d.status("Ready", ""), d.exist(banner),
		}},
		{"A hand edit is repaired", []action{d.editByHand}},
		{"An idle pass costs nothing", []action{d.idlePass}},
		{"A dropped object is pruned", []action{
			d.dropBanner,
			d.status("Ready", ""), d.absent(banner), d.exist(settings, db, web, service),
		}},
		{"A change of configuration rolls the workload that uses it", d.rollOnChange()},
		{"A stuck Pod is explained", []action{
			d.stickPod,
			d.status("Progressing", "ImagePullBackOff for nginx"),
			d.markReady(web), d.status("Ready", ""),
		}},
		{"Teardown runs in reverse, and waits for a held object", []action{
			d.patch("put the finalizer "+hold+" on Deployment db", db, `{"metadata":{"finalizers":["`+hold+`"]}}`),
			d.deleteBundle,
			d.status("Deleting", "held by "+hold+")"), d.absent(web, service), d.exist(settings),
			note("wave 2 is gone, and ConfigMap settings in wave 0 is untouched"),
			d.patch("remove that finalizer", db, `{"metadata":{"finalizers":null}}`),
			eventually(d.absent(shop)), d.absent(db, settings),
			note("the Bundle and all its members are gone"),
		}},
	} {
		fmt.Printf("\n%d. %s\n", i+1, step.title)
		for _, act := range step.actions {
			if err := act(ctx); err != nil {
				return fmt.Errorf("step %d did not happen: %w", i+1, err)
			}
		}
	}
	return nil
}

func (d *demo) createSample(ctx context.Context) error {
	const path = "examples/bundle/sample.yaml"
	bundle := &operator.Bundle{}
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(text, bundle)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	say("you", "create %s: settings in wave 0, db in 1, web in 2, banner in 3", path)
	return d.user.Create(ctx, bundle)
}

func (d *demo) markReady(obj client.Object) action {
	return func(ctx context.Context) error {
		say("simulated", "Deployment %s becomes ready", obj.GetName())
		return d.cluster.MarkReady(ctx, obj)
	}
}

func (d *demo) editByHand(ctx context.Context) error {
	if err := d.patch("change currency in ConfigMap settings from EUR to XXX", settings, `{"data":{"currency":"XXX"}}`)(ctx); err != nil {
		return err
	}
	return eventually(func(ctx context.Context) error {
		live := &corev1.ConfigMap{}
		if err := d.user.Get(ctx, client.ObjectKeyFromObject(settings), live); err != nil {
			return err
		}
		if got := live.Data["currency"]; got != "EUR" || !d.changes.has("configured ConfigMap default/settings") {
			return fmt.Errorf("the operator reports no repair, and currency is %s", got)
		}
		return note("currency is EUR again")(ctx)
	})(ctx)
}

func (d *demo) idlePass(ctx context.Context) error {
	// Let the passes that the repair set off run out first.
	passes, requests := -1, -1
	err := eventually(func(context.Context) error {
		time.Sleep(time.Second)
		p, r := passes, requests
		if passes, requests = d.passes(), len(d.requests.Requests()); p != passes || r != requests {
			return errors.New("the operator does not come to rest")
		}
		return nil
	})(ctx)
	if err != nil {
		return err
	}
	say("counted", "so far: %d passes, %d API requests", passes, requests)

	wake := d.patch("annotate the Bundle, which wakes the operator", shop, `{"metadata":{"annotations":{"example.com/wake":"up"}}}`)
	if err := wake(ctx); err != nil {
		return err
	}
	err = eventually(func(context.Context) error {
		if d.passes() == passes {
			return errors.New("no pass ran")
		}
		return nil
	})(ctx)
	if err != nil {
		return err
	}
	time.Sleep(time.Second) // the pass is counted before the operator would write its status
	sent := d.requests.Requests()[requests:]
	say("counted", "since then: %d pass, %d API requests", d.passes()-passes, len(sent))
	if len(sent) > 0 {
		return fmt.Errorf("the idle pass sent %v", sent)
	}
	return nil
}

func (d *demo) dropBanner(ctx context.Context) error {
	bundle := shop.DeepCopy()
	if err := d.user.Get(ctx, client.ObjectKeyFromObject(shop), bundle); err != nil {
		return err
	}
	before := bundle.DeepCopy()
	bundle.Spec.Resources = slices.DeleteFunc(bundle.Spec.Resources, func(r runtime.RawExtension) bool {
		return bytes.Contains(r.Raw, []byte(`"name":"banner"`))
	})
	say("you", "take ConfigMap banner out of spec.resources")
	return d.user.Patch(ctx, bundle, client.MergeFrom(before))
}

func (d *demo) deleteBundle(ctx context.Context) error {
	say("you", "delete the Bundle")
	return d.user.Delete(ctx, shop.DeepCopy())
}
