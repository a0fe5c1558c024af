package kit_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	oldManager          = "old-operator"
	templateAnnotations = "spec.template.metadata.annotations"
)

func controlledBy(parent, obj *rig.Object) *rig.Object {
	obj = obj.DeepCopy()
	obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GroupVersionKind())})
	return obj
}

// oldOperator acts under the earlier version's name.
func oldOperator(c *kitrig.Case) *rig.Hands {
	old := *c.Hands
	old.Client = client.WithFieldOwner(c.Cluster.Client(), oldManager)
	return &old
}

func migrating(c *kitrig.Case) {
	c.Options.Order.NoWait = true
	c.Options.Apply = applyset.Options{Adopt: true, Takeover: applyset.Takeover{Managers: []string{oldManager}}}
}

func previewOf(t *testing.T, c *kitrig.Case, desired ...*rig.Object) kitResult {
	t.Helper()
	c.Recorder.Reset()
	res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	wantNone(t, c.Recorder.Writes())
	return res
}

func withContainer(workload *rig.Object, container string) *rig.Object {
	return rig.Set(workload, "spec.template.spec.containers", []any{rig.YAML("%s", container).Object})
}

func stamped(workload *rig.Object) *rig.Object {
	return rig.Set(workload, templateAnnotations, map[string]any{"restarted-at": "monday"})
}

func TestAPreviewShowsAllThatATakeoverRemovesAndWhatRestarts(t *testing.T) {
	c := kitrig.New(t, migrating)
	web, quiet, service, secret := rig.Deployment("web"), rig.StatefulSet("quiet"), rig.Service("web"), rig.Secret("secret")
	old := oldOperator(c)
	old.Create(rig.Set(stamped(withContainer(web, `{name: app, image: "web:1", imagePullPolicy: Always, env: [{name: A, value: a}]}`)), "spec.minReadySeconds", int64(5)))
	old.Create(rig.With(quiet, "example.com/old=x"))
	old.Create(rig.Set(service, "spec.ports", []any{map[string]any{"name": "a", "port": int64(80)}, map[string]any{"name": "b", "port": int64(81)}}))
	old.Create(rig.Set(secret, "stringData.dropped", "hunter2"))
	old.Hold(secret)
	c.Patch(web, `spec: {template: {metadata: {annotations: {theirs: x}}}}`)
	service = rig.Set(service, "spec.ports", []any{map[string]any{"name": "a", "port": int64(80)}})

	preview := previewOf(t, c, web, quiet, service, secret)
	got := entry(t, preview, report.Configured, web)
	wantNames(t, got.Diff, "- spec.minReadySeconds: 5", `- spec.template.metadata.annotations.restarted-at: "monday"`,
		`- spec.template.spec.containers[0].env: [{"name":"A","value":"a"}]`, `~ spec.template.spec.containers[0].imagePullPolicy: "Always" -> "IfNotPresent"`)
	rig.WantText(t, got.RestartReason, "restarted-at")
	got = entry(t, preview, report.Configured, quiet)
	wantNames(t, append(got.Diff, got.RestartReason), `- metadata.annotations["example.com/old"]: "x"`, "")
	wantNames(t, entry(t, preview, report.Configured, secret).Diff, "- data.dropped: ***")
	rig.WantText(t, fmt.Sprint(entry(t, preview, report.Configured, service).Diff), "~ spec.ports", `"port":81`)

	done := c.Converge(web, quiet, service, secret)
	for _, obj := range []*rig.Object{web, quiet, service, secret} {
		wantNames(t, entry(t, done, report.Configured, obj).Diff, entry(t, preview, report.Configured, obj).Diff...)
	}
}

func TestAPreviewMarksTheChangesThatRestartPods(t *testing.T) {
	c := kitrig.New(t, noWait)
	image, scaled, replaced, orphaned := rig.Deployment("image"), rig.Deployment("scaled"), rig.StatefulSet("replaced", "recreate=true"), rig.StatefulSet("orphaned", "recreate=orphan")
	c.Converge(image, scaled, replaced, orphaned)
	preview := previewOf(t, c, withContainer(image, `{name: app, image: "web:2"}`), rig.Set(scaled, "spec.replicas", int64(5)),
		rig.Set(replaced, "spec.serviceName", "other"), rig.Set(orphaned, "spec.serviceName", "other"), rig.Deployment("new"))
	wantNames(t, []string{
		entry(t, preview, report.Configured, image).RestartReason, entry(t, preview, report.Configured, scaled).RestartReason,
		entry(t, preview, report.Recreated, replaced).RestartReason, entry(t, preview, report.Recreated, orphaned).RestartReason,
		entry(t, preview, report.Created, rig.Deployment("new")).RestartReason,
	}, "its Pod template changes in spec.containers[0].image", "", "it is deleted and created anew", "", "")
}

func TestATakeoverFromKubectlIsPreviewedInFull(t *testing.T) {
	for _, flag := range []string{"--server-side=true", "--server-side=false"} {
		t.Run(flag, func(t *testing.T) {
			c := kitrig.New(t, configMapParent, unwatched, noWait)
			web := rig.Deployment("web")
			if out, err := kubectlApply(t, c, []string{flag}, stamped(web)); err != nil {
				t.Fatal(out)
			}
			c.Options.Apply.Takeover.Tool = "kubectl"
			got := entry(t, previewOf(t, c, web), report.Configured, web)
			wantNames(t, got.Diff, `- spec.template.metadata.annotations.restarted-at: "monday"`)
			rig.WantText(t, got.RestartReason, "restarted-at")
		})
	}
}

func TestAPodTemplateKeepsItsLeftoversUntilTheDesiredOneChanges(t *testing.T) {
	web := withContainer(rig.Deployment("web"), `{name: app, image: "web:1", env: [{name: A, value: a}]}`)
	for name, next := range map[string]*rig.Object{
		"a new value": withContainer(web, `{name: app, image: "web:2", env: [{name: A, value: a}]}`),
		"a removal":   rig.Deployment("web"),
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, migrating)
			c.Options.Apply.Takeover.KeepPodTemplates = true
			template := rig.Field(oldOperator(c).Create(rig.Set(stamped(web), "spec.minReadySeconds", int64(5))), "spec.template")
			got := entry(t, previewOf(t, c, web), report.Configured, web)
			wantNames(t, append(got.Diff, got.RestartReason), "- spec.minReadySeconds: 5", "")
			c.Converge(web)
			c.WantField(web, "spec.minReadySeconds", nil)
			wantIdle(t, c, web)

			c.Restart()
			c.Converge(web)
			wantNone(t, c.Recorder.Writes())
			c.Converge(rig.Set(web, "spec.replicas", int64(5)))
			c.WantField(web, "spec.template", template)

			rig.WantText(t, fmt.Sprint(entry(t, previewOf(t, c, next), report.Configured, web).Diff), "restarted-at")
			before := c.Get(web).GetGeneration()
			c.Converge(next)
			c.WantField(web, "metadata.generation", before+1)
			c.WantField(web, "spec.template", rig.Field(c.Create(rig.Set(next, "metadata.name", "fresh")), "spec.template"))
		})
	}
}

func TestLeftoversGoWithTheNextRolloutAfterTheOperatorIsRenamed(t *testing.T) {
	for name, takeoverStays := range map[string]bool{"with the takeover still set": true, "with it taken out": false} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, migrating)
			c.Options.Apply.Takeover.KeepPodTemplates = true
			web := rig.Deployment("web")
			template := rig.Field(oldOperator(c).Create(stamped(web)), "spec.template")
			c.Converge(web)

			c.Options.Apply.Takeover, c.Name = applyset.Takeover{Tool: c.Name}, c.Name+"-renamed"
			c.Restart()
			c.Converge(web)
			c.WantField(web, "spec.template", template)
			if !takeoverStays {
				c.Options.Apply.Takeover = applyset.Takeover{}
			}
			next := withContainer(web, `{name: app, image: "web:2"}`)
			before := c.Get(web).GetGeneration()
			c.Converge(next)
			c.WantField(web, "metadata.generation", before+1)
			c.WantField(web, "spec.template", rig.Field(c.Create(rig.Set(next, "metadata.name", "fresh")), "spec.template"))
		})
	}
}

func TestAKeptPodTemplateStillGetsAChangeThatWasAskedForBeforeTheTakeover(t *testing.T) {
	c := kitrig.New(t, migrating)
	c.Options.Apply.Takeover.KeepPodTemplates = true
	oldOperator(c).Create(stamped(rig.Deployment("web")))
	web := withContainer(rig.Deployment("web"), `{name: app, image: "web:2"}`)
	c.Converge(web)
	c.WantField(web, "spec.template", rig.Field(c.Create(rig.Set(web, "metadata.name", "fresh")), "spec.template"))
}

func TestAPatchUnderATakenOverNameNeverGoesInSilence(t *testing.T) {
	c := kitrig.New(t, migrating, func(c *kitrig.Case) { c.Config.Events = true })
	secret := rig.Secret("a")
	c.Converge(secret)
	oldOperator(c).Patch(secret, `stringData: {token: hunter2}`)
	var logged string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	res := c.Until(func() (kitResult, error) {
		return c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(secret), c.Options)
	}, field(c, secret, "data.token", nil))
	wantNames(t, entry(t, res, report.Configured, secret).Diff, "- data.token: ***")
	rig.WantText(t, logged, `"from"=["old-operator"] "changed"=["- data.token"]`)
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		if !slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Note == "configured Secret "+c.NS+"/a; - data.token" }) {
			return fmt.Errorf("the events are %v", events.Items)
		}
		return nil
	})
}

func TestAChildMadeDuringARollbackIsPrunedOnlyIfTheSetOwnsThemAll(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "Secret"}, {Kind: "ConfigMap"}}
	member, first, second := rig.ConfigMap("member"), c.Parent, c.Create(rig.App("second"))
	c.Converge(member)
	c.Parent = second
	c.Converge(rig.ConfigMap("second"))

	unwanted, wanted, ofSecond, foreign, free := rig.Secret("unwanted"), rig.Secret("wanted"), rig.Secret("of-second"), rig.Secret("foreign"), rig.Secret("free")
	old := oldOperator(c)
	old.Create(controlledBy(first, unwanted))
	before := old.Create(controlledBy(first, wanted))
	old.Create(controlledBy(second, ofSecond))
	old.Create(controlledBy(c.Get(member), foreign))
	old.Create(free)
	c.Parent = first
	c.Restart()
	c.Converge(member)
	c.Want(rig.Intact, unwanted)

	c.Options.Apply.Takeover.AllChildren = true
	c.Restart()
	entry(t, previewOf(t, c, member, wanted), report.Deleted, unwanted)
	c.Restart()
	c.Recorder.Reset()
	c.Converge(member, wanted)
	c.Want(rig.Gone, unwanted)
	wantSameUID(t, c, before)
	wantIdle(t, c, member, wanted)

	c.Parent = second
	c.Finish()
	c.Want(rig.Gone, ofSecond)
	c.Want(rig.Intact, foreign, free, wanted)
}

func TestOwningAllChildrenCostsOneListOfEachKindAtAStart(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "Secret"}, {Kind: "Service"}}, AllChildren: true}
	parents := []*rig.Object{c.Parent, c.Create(rig.App("b")), c.Create(rig.App("c"))}
	syncAll := func() {
		for _, c.Parent = range slices.Concat(parents, parents) {
			c.Converge(rig.ConfigMap(c.Parent.GetName()))
		}
	}
	syncAll()
	c.Restart()
	c.Recorder.Reset()
	syncAll()
	var got []string
	for _, r := range c.Recorder.Requests() {
		if r.Resource == "secrets" || r.Resource == "services" {
			got = append(got, r.Verb+" "+r.Resource)
		}
	}
	wantNames(t, got, "list secrets", "list services")
}

func TestAChildThatChangesHandsAfterTheListIsNotTaken(t *testing.T) {
	c := kitrig.New(t)
	member, child := rig.ConfigMap("member"), rig.Secret("child")
	c.Converge(member)
	c.Create(controlledBy(c.Parent, child))
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "Secret"}}, AllChildren: true}
	c.Restart()
	c.Inject(func(req clustertest.Request, send func() error) error {
		err := send()
		if req.Verb == "list" && req.Resource == "secrets" {
			c.Patch(child, `metadata: {ownerReferences: null}`)
		}
		return err
	})
	c.Converge(member)
	wantReleased(t, c, child)
}

func TestATakeoverSkipsAnUnservedKindOnlyIfItIsOptional(t *testing.T) {
	c := kitrig.New(t)
	absent := schema.GroupKind{Group: c.NS + ".example.com", Kind: "Gadget"}
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{absent, {Kind: "Secret"}}, AllChildren: true}
	member, child := rig.ConfigMap("member"), c.Create(controlledBy(c.Parent, rig.Secret("child")))
	_, err := c.Sync(member)
	rig.WantError(t, err, "Takeover.Kinds", "Gadget")
	c.Options.Apply.OptionalKinds = []schema.GroupKind{absent}
	c.Converge(member)
	c.Want(rig.Gone, child)
	c.Restart()
	c.Converge(member)
	wantIdle(t, c, member)
}

func TestATakeoverLeavesAnIgnoredFieldAsItIs(t *testing.T) {
	for name, strategy := range map[string]string{"by an apply": "RollingUpdate", "by a repair in place": "Recreate"} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, migrating)
			c.Options.Apply.Takeover.KeepPodTemplates = true
			web := rig.Deployment("web", "ignore-fields=spec.replicas")
			template := rig.Field(oldOperator(c).Create(rig.Set(stamped(web), "spec.replicas", int64(7))), "spec.template")
			web = rig.Set(web, "spec.strategy.type", strategy)
			preview := entry(t, previewOf(t, c, web), report.Configured, web)
			wantNames(t, entry(t, c.Converge(web), report.Configured, web).Diff, preview.Diff...)
			c.WantField(web, "spec.replicas", 7)
			c.WantField(web, "spec.strategy.type", strategy)
			c.WantField(web, "spec.template", template)
		})
	}
}

func TestAChildIsStillFoundAfterACrashThatFollowsItsMarking(t *testing.T) {
	c := kitrig.New(t)
	member, child := rig.ConfigMap("member"), rig.Secret("child")
	c.Converge(member)
	c.Create(controlledBy(c.Parent, child))
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "Secret"}}, AllChildren: true}
	c.Inject(func(req clustertest.Request, send func() error) error {
		if req.Verb == "patch" && req.Resource == "secrets" {
			return errors.Join(send(), errors.New("the process died"))
		}
		return nil
	})
	_, err := c.Sync(member)
	rig.WantError(t, err, "the process died")
	c.Inject(nil)
	c.Restart()
	c.Until(c.Syncing(member), state(c, rig.Gone, child))
}

func TestChildrenAreFoundWithPermissionsInOneNamespace(t *testing.T) {
	c := kitrig.New(t, confined)
	member, child := rig.ConfigMap("member"), rig.ConfigMap("child")
	c.Converge(member)
	c.Create(controlledBy(c.Parent, child))
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "ConfigMap"}}, AllChildren: true}
	c.Converge(member)
	c.Want(rig.Gone, child)
}
