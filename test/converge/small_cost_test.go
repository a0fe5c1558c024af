package converge_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestApplyWritesOnlyWhatDiffers(t *testing.T) {
	s := newSmall(t)
	s.useCache()
	s.opts.IgnoreFields = []string{"spec.replicas"}
	web := deployment("replicas: 2, minReadySeconds: 5,", "", "ports: [{containerPort: 80}], resources: {limits: {cpu: 1000m}},")
	s.want(created, web)
	s.wantRequests("apply deployments")
	live := s.Get(web)
	rig.Equal(t, "the labels", len(live.GetLabels()), 0)
	rig.Equal(t, "the annotations", fmt.Sprint(slices.Collect(maps.Keys(live.GetAnnotations()))), "[reconcilekit.io/applied]")
	s.WantField(s.Parent, "metadata.resourceVersion", s.Parent.GetResourceVersion())

	s.Patch(web, `{metadata: {labels: {team: theirs}}, spec: {replicas: 9}}`)
	s.MarkReady(web)
	s.wantFree(web)
	s.useCache()
	s.wantFree(web)

	s.Patch(web, `spec: {minReadySeconds: 6}`)
	s.catchUp(web)
	s.want(updated, web)
	s.wantRequests("get deployments, get apps, apply deployments")
	s.WantField(web, "spec.minReadySeconds", 5)

	// This drops fields, and takes a repair in place.
	web = deployment("replicas: 2, strategy: {type: Recreate},", "", "")
	s.want(updated, web)
	wantSpec(s.Case, web, map[string]string{
		".minReadySeconds": "", ".strategy.type": "Recreate", ".replicas": "9", ".template.spec.containers[app].ports": ""})
	wantSame(s.Case, live)
	s.WantField(web, "metadata.labels.team", "theirs")
	s.wantFree(web)

	// It never deletes.
	_, err := s.try(rig.Set(rig.Set(web, "spec.selector.matchLabels.app", "other"), "spec.template.metadata.labels.app", "other"))
	rig.WantError(t, err, "Deployment.apps", "/web", "immutable")
	wantSame(s.Case, live)
}

func TestApplyLeavesTheLiveObjectInItsArgument(t *testing.T) {
	s := newSmall(t)
	s.useCache()
	svc := service("ports: [{port: 80}]")
	for _, op := range []controllerutil.OperationResult{created, none} {
		typed, untyped := s.typed(svc).(*corev1.Service), rig.Widget("w")
		for _, obj := range []client.Object{typed, untyped} {
			got, err := apply.Object(t.Context(), s.client, s.Parent, obj, s.opts)
			rig.Must(t, err)
			rig.Equal(t, "the result", got, op)
			rig.Equal(t, "the namespace", obj.GetNamespace(), s.NS)
		}
		s.WantField(svc, "spec.clusterIP", typed.Spec.ClusterIP)
		rig.Equal(t, "the UID", untyped.GetUID(), s.Get(untyped).GetUID())
		s.catchUp(svc)
	}

	invalid := s.typed(service("ports: [{port: 0}]"))
	before := invalid.DeepCopyObject()
	_, err := apply.Object(t.Context(), s.client, s.Parent, invalid, s.opts)
	if !report.IsPermanent(err) || !reflect.DeepEqual(before, invalid) {
		t.Errorf("got %v and %v, want a permanent error and the argument as it was", err, invalid)
	}
}

func TestApplyPutsBackEachKindOfEdit(t *testing.T) {
	s := newSmall(t)
	s.useCache()
	web := deployment("", "nodeSelector: {disk: ssd},", "args: [a, b], env: [{name: A, value: a}, {name: B, value: b}],")
	s.want(created, web)
	want := rig.Field(s.Get(web), "spec")
	for _, edit := range []string{
		`{op: replace, path: ` + appPath + `/image, value: other}`,
		`{op: remove, path: ` + appPath + `/args}`,
		`{op: add, path: ` + appPath + `/args/-, value: c}`,
		`{op: remove, path: ` + appPath + `/env/1}`,
		`{op: move, from: ` + appPath + `/env/1, path: ` + appPath + `/env/0}`,
		`{op: add, path: /spec/template/spec/nodeSelector/zone, value: a}`,
		`{op: remove, path: /metadata/ownerReferences}`,
		`{op: remove, path: /metadata/annotations}`,
	} {
		jsonPatch(s.Case, web, "["+edit+"]")
		s.catchUp(web)
		t.Log(edit)
		s.want(updated, web)
		s.WantField(web, "spec", want)
		s.wantFree(web)
	}
}

func TestApplyDoesNotWriteOverAWebhooksRewrite(t *testing.T) {
	s := newSmall(t)
	s.useCache()
	web := deployment("", "", "env: [{name: A, value: a}, {name: B, value: b}],")
	var calls atomic.Int64
	mutate(s.Case, web, "deployments, secrets", func(obj *rig.Object) string {
		if obj.GetKind() == "Secret" {
			return `[{"op": "replace", "path": "/data/key", "value": "cmV3cml0dGVu"}]`
		}
		// Each write would restart the Pods.
		return fmt.Sprintf(`[{"op": "replace", "path": "%[1]s/image", "value": "mirror/web:%[2]d"},
  {"op": "replace", "path": "%[1]s/env", "value": [{"name": "A", "value": "a"}, {"name": "C"}]}]`, appPath, calls.Add(1))
	})
	s.want(created, web)
	s.wantFree(web)
	s.want(updated, rig.Set(web, "spec.minReadySeconds", int64(1)))

	secret := rig.Set(rig.Secret("s"), "stringData.other", "1")
	s.want(created, secret)
	s.catchUp(secret)
	s.want(none, secret)
	s.want(updated, rig.Set(secret, "stringData.other", "2"))
	s.WantField(secret, "data", map[string]any{"key": "cmV3cml0dGVu", "other": "Mg=="})
}

func TestApplyIsRightWithAnyCache(t *testing.T) {
	t.Parallel()
	strips := func(o *cluster.Options) { o.Cache.DefaultTransform = cache.TransformStripManagedFields() }
	filters := func(o *cluster.Options) { o.Cache.DefaultLabelSelector = labels.Set{"cached": "true"}.AsSelector() }
	untypedToo := func(o *cluster.Options) { o.Client.Cache = &client.CacheOptions{Unstructured: true} }
	for name, setUp := range map[string]func(*small){
		"strips managedFields":              func(s *small) { s.useCache(strips) },
		"strips them from unstructured too": func(s *small) { s.useCache(strips, untypedToo) },
		"filters by label":                  func(s *small) { s.useCache(filters) },
		"filters unstructured too":          func(s *small) { s.useCache(filters, untypedToo) },
		"never gets past its first read":    func(s *small) { s.client = &frozen{Client: s.client} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSmall(t)
			s.opts.OldManagers = []string{"manager"}
			s.oldCodeCreates(rig.Set(rig.ConfigMap("config"), "data.old", "1"))
			setUp(s)
			config := rig.ConfigMap("config")
			s.want(updated, config)
			s.WantField(config, "data", map[string]any{"key": "value"})
			version := s.Get(config).GetResourceVersion()
			s.want(none, config)
			s.WantField(config, "metadata.resourceVersion", version)
			s.Patch(config, `data: {key: edited}`)
			s.want(updated, config)
			s.Delete(config)
			s.want(created, config)
			s.WantField(config, "data", map[string]any{"key": "value"})

			theirs := s.Create(rig.Set(rig.ConfigMap("theirs"), "data.key", "theirs"))
			if _, err := s.try(rig.ConfigMap("theirs")); !errors.Is(err, apply.ErrNotOwned) {
				t.Errorf("got %v, want a refusal", err)
			}
			s.WantField(theirs, "metadata.resourceVersion", theirs.GetResourceVersion())
		})
	}
}

// frozen has a cache that keeps each ConfigMap as it first saw it.
type frozen struct {
	client.Client
	seen map[client.ObjectKey]*corev1.ConfigMap
}

func (f *frozen) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	config, typed := obj.(*corev1.ConfigMap)
	if !typed {
		return f.Client.Get(ctx, key, obj)
	}
	if f.seen == nil {
		f.seen = map[client.ObjectKey]*corev1.ConfigMap{}
	}
	if f.seen[key] == nil {
		first := &corev1.ConfigMap{}
		if err := f.Client.Get(ctx, key, first); err != nil {
			return err
		}
		f.seen[key] = first
	}
	f.seen[key].DeepCopyInto(config)
	return nil
}
