package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/clustertest/fakeclient"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/report"
)

// These tests need no server. The others are in test/converge.

func newFake(t *testing.T) (client.Client, *corev1.ConfigMap) {
	t.Helper()
	c, owner := fakeclient.Wrap(fake.NewClientBuilder().Build()), configMap("owner")
	owner.Namespace = "shop"
	if err := c.Create(t.Context(), owner); err != nil {
		t.Fatal(err)
	}
	return c, owner
}

func configMap(name string, annotation ...string) *corev1.ConfigMap {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"a": "1"}}
	if annotation != nil {
		obj.Annotations = map[string]string{annotation[0]: annotation[1]}
	}
	return obj
}

type call struct {
	owner, obj client.Object
	opts       apply.Options
}

func TestBadInputIsRefusedByName(t *testing.T) {
	annotated := func(key, value string) func(*call) {
		return func(c *call) { c.obj = configMap("child", key, value) }
	}
	for cause, spoil := range map[string]func(*call){
		"it needs Options.Manager":      func(c *call) { c.opts.Manager = "" },
		`IgnoreFields: field path "a["`: func(c *call) { c.opts.IgnoreFields = []string{"a["} },
		`IgnoreKeepMarkers has "helm"`:  func(c *call) { c.opts.IgnoreKeepMarkers = []string{"helm"} },

		"its owner: object <nil>":                    func(c *call) { c.owner = nil },
		"its owner ConfigMap shop/owner has no UID":  func(c *call) { c.owner.SetUID("") },
		"ConfigMap shop/owner is being deleted":      func(c *call) { c.owner.SetDeletionTimestamp(ptr.To(metav1.Now())) },
		"ConfigMap shop/owner cannot own it":         func(c *call) { c.obj.SetNamespace("other") },
		"no ownerRef reaches outside that namespace": func(c *call) { c.obj = &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "child"}} },
		"neither it nor its owner has a namespace":   func(c *call) { c.owner.SetNamespace("") },

		"it has a UID": func(c *call) { c.obj.SetUID("1") },
		"it has only metadata": func(c *call) {
			c.obj = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: "child"}}
		},
		"it names Pod other as its controller": func(c *call) {
			c.obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "other", UID: "1", Controller: ptr.To(true)}})
		},

		"only a Kit honours its annotation reconcilekit.io/generate":  annotated("reconcilekit.io/generate", "false"),
		"only a Kit honours its annotation reconcilekit.io/run-once":  annotated("reconcilekit.io/run-once", "true"),
		"only a Kit honours its annotation reconcilekit.io/recreate":  annotated("reconcilekit.io/recreate", "orphan"),
		"only a Kit honours its annotation reconcilekit.io/revision":  annotated("reconcilekit.io/revision", "2"),
		"only a Kit honours its annotation reconcilekit.io/ownership": annotated("reconcilekit.io/ownership", "shared"),
		"only a Kit honours its annotation reconcilekit.io/paused":    annotated("reconcilekit.io/paused", "true"),
		"there is no annotation reconcilekit.io/kep":                  annotated("reconcilekit.io/kep", "always"),
	} {
		c, owner := newFake(t)
		args := call{owner, configMap("child"), apply.Options{Manager: "shop"}}
		spoil(&args)
		op, err := apply.Object(t.Context(), c, args.owner, args.obj, args.opts)
		var named *report.Error
		if !errors.As(err, &named) || named.Ref.Name != "child" || !named.Permanent || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a permanent error about the child with %q", err, cause)
		}
		all := &corev1.ConfigMapList{}
		if err := c.List(t.Context(), all); err != nil || len(all.Items) != 1 || op != controllerutil.OperationResultNone {
			t.Errorf("%s: it was %s, and there are %d objects (%v)", cause, op, len(all.Items), err)
		}
	}
}

func TestTheOwnerIsNotItsOwnChild(t *testing.T) {
	c, owner := newFake(t)
	_, err := apply.Object(t.Context(), c, owner, configMap("owner"), apply.Options{Manager: "shop", Adopt: true})
	if err == nil || !strings.Contains(err.Error(), "it is the owner") {
		t.Errorf("got %v", err)
	}
}

func TestOnTheWrappedFakeClient(t *testing.T) {
	c, owner := newFake(t)
	changed := func() *corev1.ConfigMap {
		obj := configMap("child", "reconcilekit.io/recreate", "false")
		obj.Data = map[string]string{"b": "2"}
		return obj
	}
	for _, step := range []struct {
		obj  *corev1.ConfigMap
		want string
	}{
		{configMap("child"), "created map[a:1]"}, {configMap("child"), "unchanged map[a:1]"},
		{changed(), "updated map[b:2]"}, {changed(), "unchanged map[b:2]"},
	} {
		op, err := apply.Object(t.Context(), c, owner, step.obj, apply.Options{Manager: "shop"})
		if got := fmt.Sprint(op, " ", step.obj.Data); err != nil || got != step.want || !metav1.IsControlledBy(step.obj, owner) {
			t.Errorf("got %s, %v and the owners %v, want %s", got, err, step.obj.OwnerReferences, step.want)
		}
	}
}

func TestOnThePlainFakeClientItSaysToWrapIt(t *testing.T) {
	mapper := testrestmapper.TestOnlyStaticRESTMapper(clientgoscheme.Scheme)
	existing := configMap("child")
	existing.Namespace = "shop"
	for name, c := range map[string]struct {
		builder *fake.ClientBuilder
		uid     types.UID
	}{
		"as it comes":            {fake.NewClientBuilder(), ""},
		"with a UID":             {fake.NewClientBuilder(), "1"},
		"with a mapper too":      {fake.NewClientBuilder().WithRESTMapper(mapper), "1"},
		"with the child as well": {fake.NewClientBuilder().WithRESTMapper(mapper).WithObjects(existing), "1"},
	} {
		owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "owner", UID: c.uid}}
		_, err := apply.Object(t.Context(), c.builder.WithObjects(owner).Build(), owner, configMap("child"), apply.Options{Manager: "shop"})
		if err == nil || !strings.Contains(err.Error(), "fakeclient.Wrap") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
