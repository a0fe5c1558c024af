package kit_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestWhatTheServerDefaultsOrRewritesCausesNoSecondWrite(t *testing.T) {
	c := kitrig.New(t, noWait)
	labels := map[string]string{"app": "web"}
	desired := []client.Object{
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "service"}, Spec: corev1.ServiceSpec{Selector: labels,
			Ports: []corev1.ServicePort{{Name: "tcp", Port: 53}, {Name: "udp", Port: 53, Protocol: "UDP"}}}},
		&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "set"}, Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "app", Image: "web", Ports: []corev1.ContainerPort{{ContainerPort: 80}}}},
				Volumes:    []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}}},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{"ReadWriteOnce"},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1024Mi")}}}}}}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: c.NS + "-all"}, Rules: []rbacv1.PolicyRule{},
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"part": c.NS}}}}},
		rig.Set(rig.ClusterRole(c.NS), "metadata.labels.part", c.NS),
		rig.YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, creationTimestamp: null, finalizers: [example.com/a]}, status: {}, spec: {paused: false,
  strategy: {}, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {hostNetwork: false, tolerations: [], nodeSelector: {},
  containers: [{name: app, image: web, args: [], env: [{name: EMPTY, value: ""}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],
  resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}}]}}}}`),
		rig.Secret("secret"), rig.Widget("widget"), rig.CRD(c.NS + ".example.com"),
	}
	sync := func() (kitResult, error) { return c.Kit.Sync(t.Context(), c.Get(c.Parent), desired, c.Options) }
	c.Until(sync, kitrig.Done)
	c.Until(sync, field(c, rig.ClusterRole(c.NS+"-all"), "rules", rig.Field(rig.ClusterRole(""), "rules")))
	c.Recorder.Reset()
	for range 2 {
		time.Sleep(1100 * time.Millisecond) // managedFields count in seconds
		pass(t, sync)
		c.Restart()
	}
	pass(t, sync)
	wantNone(t, c.Recorder.Writes())
}

func TestAMutatingWebhookCausesNoFight(t *testing.T) {
	c := kitrig.New(t)
	var calls atomic.Int32
	admit(t, c, func(*admissionv1.AdmissionRequest) (string, string) {
		return fmt.Sprintf(`[{"op": "replace", "path": "/data/key", "value": "rewritten"}, {"op": "add", "path": "/data/stamp", "value": "%d"}]`, calls.Add(1)), ""
	})
	config := rig.ConfigMap("config")
	c.Converge(config)
	wantIdle(t, c, config)
	c.Patch(config, `metadata: {annotations: {example.com/note: hello}}`)
	c.Until(c.Syncing(config), sent(c, "get"))
	wantNone(t, c.Recorder.Writes())

	c.Restart()
	c.Converge(config)
	wantNames(t, names(c, "apply"), "config")
	wantIdle(t, c, config)
}

func TestWhatAWebhookRewroteAtCreationIsNotRecreatedAfterARestart(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Recreate = true
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if req.Operation != admissionv1.Create {
			return "", ""
		}
		return `[{"op": "replace", "path": "/data/key", "value": "rewritten"}]`, ""
	})
	sealed := rig.Set(rig.ConfigMap("sealed"), "immutable", true)
	c.Converge(sealed)
	before := c.Get(sealed)
	c.Restart()
	c.Converge(sealed)
	wantSameUID(t, c, before)
	wantIdle(t, c, sealed)

	// No apply can move it, and yet it must not stay in the old set.
	id, err := c.Kit.ID(c.Parent)
	rig.Must(t, err)
	giver := c.Parent
	c.Parent, c.Options.Apply.Takeover.Sets = c.Create(rig.App("receiver")), []string{id}
	c.Converge(sealed)
	receiver := c.Parent
	c.Parent = giver
	c.Finish()
	wantSameUID(t, c, before)

	c.Parent = receiver
	entry(t, c.Converge(rig.Set(sealed, "data.more", "x")), report.Recreated, sealed)
}

func TestCopyingTheParentsMetadataCausesNoLoop(t *testing.T) {
	c := kitrig.New(t, noWait)
	render := func() []*rig.Object {
		parent := c.Get(c.Parent)
		all := []*rig.Object{rig.App("inner"), rig.Deployment("web")}
		for _, obj := range all {
			obj.SetLabels(parent.GetLabels())
			obj.SetAnnotations(parent.GetAnnotations())
			obj.SetFinalizers(parent.GetFinalizers())
		}
		if annotations := rig.Field(parent, "metadata.annotations"); annotations != nil {
			all[1] = rig.Set(all[1], "spec.template.metadata.annotations", annotations)
		}
		return []*rig.Object{all[0], rig.With(all[1], "wave=1")}
	}
	c.Converge(render()...)
	web := c.Get(render()[1])

	// The member is a parent too, and has to keep a record of its own.
	outer, leaf := c.Parent, rig.ConfigMap("leaf")
	c.Parent = rig.App("inner")
	c.Converge(leaf)
	c.Parent = outer
	c.Converge(render()...)
	c.WantField(web, "metadata.resourceVersion", web.GetResourceVersion())
	wantIdle(t, c, render()...)
	c.Parent = rig.App("inner")
	c.Finish()
	c.Want(rig.Gone, leaf)
}

func TestEachKindOfDriftIsRepairedLiveAndAfterARestart(t *testing.T) {
	const containers = "spec.template.spec.containers"
	env := func(names ...string) []any {
		var vars []any
		for _, name := range names {
			vars = append(vars, map[string]any{"name": name, "value": "1"})
		}
		return []any{map[string]any{"name": "app", "image": "web", "env": vars}}
	}
	web := rig.Set(rig.Deployment("web"), containers, env("A", "B"))
	for name, tc := range map[string]struct {
		desired *rig.Object
		path    string
		drift   func(*kitrig.Case, *rig.Object)
	}{
		"edited":            {rig.ConfigMap("a"), "data", func(c *kitrig.Case, o *rig.Object) { c.Patch(o, `data: {key: edited}`) }},
		"removed":           {rig.ConfigMap("a"), "data", func(c *kitrig.Case, o *rig.Object) { c.Patch(o, `data: null`) }},
		"deleted":           {rig.ConfigMap("a"), "data", func(c *kitrig.Case, o *rig.Object) { c.Delete(o) }},
		"secret data":       {rig.Secret("a"), "data", func(c *kitrig.Case, o *rig.Object) { c.Patch(o, `data: {key: eA==}`) }},
		"added to selector": {rig.Service("a"), "spec.selector", func(c *kitrig.Case, o *rig.Object) { c.Patch(o, `spec: {selector: {extra: x}}`) }},
		"zero removed": {rig.Set(web, "spec.template.spec.automountServiceAccountToken", false), "spec.template", func(c *kitrig.Case, o *rig.Object) {
			c.Patch(o, `spec: {template: {spec: {automountServiceAccountToken: null}}}`)
		}},
		"watch label": {rig.ConfigMap("a"), "metadata.labels", func(c *kitrig.Case, o *rig.Object) {
			c.Patch(o, `metadata: {labels: {reconcilekit.io/managed-by: null}}`)
		}},
		"reordered": {web, containers, func(c *kitrig.Case, o *rig.Object) {
			c.Edit(o, func(live *rig.Object) { live.Object = rig.Set(live, containers, env("B", "A")).Object })
		}},
		"same manager": {rig.ConfigMap("a"), "data", func(c *kitrig.Case, o *rig.Object) {
			live := rig.Set(c.Get(o), "data.key", "other")
			live.SetManagedFields(nil)
			rig.Must(c.T, c.Cluster.Client().Apply(c.T.Context(), client.ApplyConfigurationFromUnstructured(live), client.FieldOwner(c.Name)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			c.Converge(tc.desired)
			want := fmt.Sprint(rig.Field(c.Get(tc.desired), tc.path))
			repaired := func(kitResult) error {
				if live := c.Find(tc.desired); live == nil || fmt.Sprint(rig.Field(live, tc.path)) != want {
					return fmt.Errorf("it is %v", live)
				}
				return nil
			}
			tc.drift(c, tc.desired)
			if repaired(kitResult{}) == nil {
				t.Fatal("the drift did not take")
			}
			c.Until(c.Syncing(tc.desired), repaired)
			tc.drift(c, tc.desired)
			c.Restart()
			rig.Must(t, repaired(pass(t, c.Syncing(tc.desired))))
		})
	}
}

func TestASecretsDroppedKeyGoesAndItsChangedValueArrives(t *testing.T) {
	c := kitrig.New(t)
	secret := rig.Secret("secret")
	c.Converge(rig.Set(secret, "stringData.b", "b"))
	c.Converge(secret)
	c.WantField(secret, "data", map[string]any{"key": "dmFsdWU="})

	before := c.Get(secret).GetAnnotations()
	c.Restart()
	c.Converge(rig.Set(secret, "stringData.key", "x"))
	c.WantField(secret, "data.key", "eA==")
	c.WantField(secret, "metadata.annotations", before) // nothing derived from the value is published
}

func TestAnIgnoredFieldIsSetOnCreateAndThenLeft(t *testing.T) {
	web := rig.Deployment("web")
	changed := rig.Set(rig.Set(web, "spec.minReadySeconds", int64(7)), "spec.replicas", int64(3))
	ignore := func(c *kitrig.Case) {
		c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "Deployment"}: {"spec.replicas"}}
	}
	t.Run("scaled by another", func(t *testing.T) {
		c := kitrig.New(t, noWait, ignore)
		c.Converge(web)
		c.WantField(web, "spec.replicas", 2)
		c.Patch(web, `spec: {replicas: 5}`)
		c.Recorder.Reset()
		c.Until(c.Syncing(web), sent(c, "get"))
		c.Restart()
		c.Converge(web)
		wantNone(t, c.Recorder.Writes())
		c.Converge(changed)
		c.WantField(web, "spec.replicas", 5)
		c.WantField(web, "spec.minReadySeconds", 7)
	})
	t.Run("turned on before anyone else wrote", func(t *testing.T) {
		c := kitrig.New(t, noWait)
		c.Converge(web)
		ignore(c)
		c.Converge(changed)
		c.WantField(web, "spec.replicas", 2)
	})
	t.Run("in a list, by annotation", func(t *testing.T) {
		c := kitrig.New(t)
		hook := func(ca string, timeout int) *rig.Object {
			return rig.With(rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{name: a.example.com,
  timeoutSeconds: %d, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1", caBundle: %q}}]}`, c.NS, timeout, ca),
				"ignore-fields=webhooks[*].clientConfig.caBundle")
		}
		c.Converge(hook("Cg==", 1))
		c.Edit(hook("", 1), func(live *rig.Object) { live.Object["webhooks"] = hook("aW5qZWN0ZWQ=", 1).Object["webhooks"] })
		c.Converge(hook("Cg==", 2))
		rig.WantText(t, fmt.Sprint(c.Get(hook("", 1)).Object["webhooks"]), "caBundle:aW5qZWN0ZWQ=", "timeoutSeconds:2")
	})
}

func TestWithoutForceAConflictNamesTheFieldAndTheManager(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.NoForce = true
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Patch(config, `data: {key: theirs}`)
	_, err := c.Fails(c.Syncing(config))
	rig.WantError(t, err, "/config", ".data.key", `"hands"`)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
	c.WantField(config, "data.key", "theirs")
}

func TestOfTwoParentsThatWantOneObjectOneWins(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.Adopt = true
	parents := []*rig.Object{c.Parent, c.Create(rig.App("rival"))}
	for round := range 5 {
		prize := rig.ConfigMap(fmt.Sprint("prize-", round))
		errs := make([]error, 2)
		var wg sync.WaitGroup
		for i, parent := range parents {
			live := c.Get(parent)
			wg.Go(func() {
				_, errs[i] = c.Kit.Sync(t.Context(), live, kitrig.Objects(rig.Set(prize, "data.key", parent.GetName())), c.Options)
			})
		}
		wg.Wait()
		winner := 0
		if errs[0] != nil {
			winner = 1
		}
		rig.Must(t, errs[winner])
		rig.WantError(t, errs[1-winner], prize.GetName(), c.NS+"/"+parents[winner].GetName())
		c.WantField(prize, "data.key", parents[winner].GetName())
	}
}

func TestAMemberThatMovedAwayUnseenIsNotWrittenTo(t *testing.T) {
	c := kitrig.New(t, freeze)
	moved, replaced := rig.ConfigMap("moved"), rig.ConfigMap("replaced")
	c.Converge(moved, replaced)
	c.Patch(moved, `metadata: {labels: {%s: another-set}}`, partOf)
	c.Delete(replaced)
	c.Create(replaced)
	_, err := c.Sync(rig.Set(moved, "data.key", "new"), rig.Set(replaced, "data.key", "new"))
	rig.WantError(t, err, "/moved", "another-set", "/replaced")
	c.WantField(moved, "data.key", "value")
	c.WantField(replaced, "data.key", "value")
}
