package waves_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

const argoWave = "argocd.argoproj.io/sync-wave"

var cm = rig.ConfigMap

func TestSortOrders(t *testing.T) {
	const account = "kubernetes.io/service-account.name=sa"
	stages := waves.Options{Stages: []string{"db", "app"}}
	for name, c := range map[string]struct {
		objs []client.Object
		opts waves.Options
		want string
	}{
		"nothing": {},
		"by kind": {objs: rig.List(rig.Widget("widget"), bare("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook"),
			bare("apiregistration.k8s.io/v1", "APIService", "api"), rig.Deployment("web"), rig.Job("job", "x"), bare("v1", "Pod", "pod"),
			rig.Service("service"), rig.ClusterRole("role"), cm("config"), rig.CRD("x.io"), rig.Namespace("ns")),
			want: "wave 0: gadgets.x.io ns | role config service | web job pod | api hook | widget"},
		"a custom kind with a built-in's name or suffix": {
			objs: rig.List(bare("x.io/v1", "Namespace", "a"), bare("gateway.networking.k8s.io/v1", "Gateway", "b"), rig.Deployment("web")),
			want: "wave 0: web | b a"},
		"typed": {objs: rig.List(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}),
			want: "wave 0: key | web"},
		"waves are numbers": {objs: rig.List(cm("a", "wave=10"), cm("b", "wave=+2"), cm("c"), cm("d", "wave=-1")),
			want: "wave -1: d; wave 0: c; wave 2: b; wave 10: a"},
		"an unquoted wave":  {objs: rig.List(rig.YAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {reconcilekit.io/wave: 3}}}`)), want: "wave 3: a"},
		"wave before kind":  {objs: rig.List(cm("a", "wave=1"), rig.Widget("b")), want: "wave 0: b; wave 1: a"},
		"Argo CD's waves":   {objs: rig.List(cm("a", argoWave+"=2"), cm("b", argoWave+"=3", "wave=1")), want: "wave 1: b; wave 2: a"},
		"hooks for install": {objs: rig.List(cm("a", "helm.sh/hook=pre-install,post-upgrade"), cm("b", "argocd.argoproj.io/hook=PreSync")), want: "wave 0: a b"},
		"a function overrides annotations": {objs: rig.List(cm("long", "wave=-5"), cm("s", "wave=junk")),
			opts: waves.Options{Wave: func(o client.Object) (int, error) { return len(o.GetName()), nil }}, want: "wave 1: s; wave 4: long"},
		"stage before wave": {objs: rig.List(cm("a", "stage=app", "wave=-1"), cm("b", "stage=db", "wave=2"), cm("c", "stage=db"), cm("d", "wave=9")),
			opts: stages, want: "wave 9: d; stage db: c; stage db, wave 2: b; stage app, wave -1: a"},

		"a Namespace goes to its first user": {objs: rig.List(rig.Namespace("ns", "wave=5"), rig.In("ns", cm("a", "wave=3")), rig.In("ns", cm("b", "wave=2")), cm("c")),
			want: "wave 0: c; wave 2: ns | b; wave 3: a"},
		"a Namespace never moves later": {objs: rig.List(rig.Namespace("ns"), rig.In("ns", cm("a", "wave=3"))), want: "wave 0: ns; wave 3: a"},
		"a CRD goes to its first user": {objs: rig.List(rig.CRD("x.io", "stage=app"), rig.CRD("y.io", "stage=app"), rig.Gadget("x.io", "g", "stage=db")),
			opts: stages, want: "stage db: gadgets.x.io | g; stage app: gadgets.y.io"},
		"another kind in the group pulls no CRD": {objs: rig.List(rig.CRD("x.io", "wave=2"), bare("x.io/v1", "Other", "o")), want: "wave 0: o; wave 2: gadgets.x.io"},
		"a CRD without its spec serves its whole group": {
			objs: rig.List(bare("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gadgets.x.io", "wave=2"), rig.Gadget("x.io", "g")), want: "wave 0: gadgets.x.io | g"},

		"hooks that are not only for install": {objs: rig.List(cm("a", "helm.sh/hook=pre-rollback, pre-upgrade"), cm("b", "argocd.argoproj.io/hook=PostSync,SyncFail")), want: "wave 0: a b"},
		"bindings follow roles, even without a roleRef": {objs: rig.List(bare("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "binding"), rig.ClusterRole("role"), rig.Deployment("web")),
			want: "wave 0: role | binding | web"},
		"a token follows a delayed account": {objs: rig.List(rig.Secret("token", account), bare("v1", "ServiceAccount", "sa", after("apps/Deployment/db")), rig.Deployment("db")),
			want: "wave 0: db | sa | token"},
		"unless the account depends on it": {objs: rig.List(rig.Secret("token", account), bare("v1", "ServiceAccount", "sa", after("/Secret/token"))), want: "wave 0: token | sa"},

		"a chain": {objs: rig.List(cm("a", after("/ConfigMap/b")), cm("b", after("/ConfigMap/c")), cm("c"), cm("d"), rig.Deployment("web")),
			want: "wave 0: c d | b | a | web"},
		"an edge against the order of kinds": {objs: rig.List(cm("a", after("apps/namespaces/ns/Deployment/db", " /ConfigMap/b ")), cm("b"), rig.In("ns", rig.Deployment("db")), rig.Widget("w")),
			want: "wave 0: b | db | a | w"},
		"an edge to an earlier wave": {objs: rig.List(cm("a", "wave=1", after("apps/Deployment/db")), cm("b", "wave=1"), rig.Deployment("db")), want: "wave 0: db; wave 1: a b"},
		"users follow a delayed Namespace": {objs: rig.List(rig.Namespace("ns", after("apps/Deployment/db")), rig.Deployment("db"), rig.In("ns", cm("a"))),
			want: "wave 0: db | ns | a"},
	} {
		t.Run(name, func(t *testing.T) {
			before := fmt.Sprint(c.objs)
			plan, err := waves.Sort(nil, c.objs, c.opts)
			rig.Must(t, err)
			rig.Equal(t, "Sort", outline(plan), c.want)
			plan, err = waves.SortLive(nil, c.objs, c.opts)
			rig.Must(t, err)
			rig.Equal(t, "SortLive", outline(plan), c.want)
			rig.Equal(t, "the input", fmt.Sprint(c.objs), before)
		})
	}
}

func TestSortUsesTheScheme(t *testing.T) {
	objs := rig.List(rig.Gadget("x.io", "g"), &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "gadgets.x.io", Annotations: map[string]string{waves.WaveAnnotation: "4"}},
		Spec:       apiextensionsv1.CustomResourceDefinitionSpec{Group: "x.io", Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Gadget"}}})
	scheme := runtime.NewScheme()
	_, err := waves.Sort(scheme, objs, waves.Options{})
	rig.WantError(t, err, "gadgets.x.io", "not in the scheme")

	rig.Must(t, apiextensionsv1.AddToScheme(scheme))
	plan, err := waves.Sort(scheme, objs, waves.Options{})
	rig.Must(t, err)
	rig.Equal(t, "plan", outline(plan), "wave 0: gadgets.x.io | g")
}

// What Sort refuses may still be on a cluster, where it has to be deleted in some order.
func TestSortRefusesWhatSortLiveTolerates(t *testing.T) {
	for name, c := range map[string]struct {
		objs []client.Object
		opts waves.Options
		want []string
		live string // "" if SortLive refuses it too
	}{
		"a word for a wave":             {objs: rig.List(cm("a", "wave=one", argoWave+"=1")), want: []string{"ConfigMap a", waves.WaveAnnotation, `"one"`}},
		"a fraction":                    {objs: rig.List(cm("a", argoWave+"=1.5")), want: []string{argoWave, `"1.5"`}},
		"a space":                       {objs: rig.List(cm("a", "wave= 1")), want: []string{"whole number"}},
		"an overflow":                   {objs: rig.List(cm("a", "wave=99999999999999999999")), want: []string{"whole number"}},
		"two bad waves":                 {objs: rig.List(cm("b", "wave=y"), cm("a", "wave=x")), want: []string{"ConfigMap a", "; ConfigMap b"}},
		"a blank wave":                  {objs: rig.List(cm("a", "wave=")), want: []string{"ConfigMap a", `""`}, live: "wave 0: a"},
		"a blank wave beside Argo CD's": {objs: rig.List(cm("a", "wave=", argoWave+"=2")), want: []string{waves.WaveAnnotation}, live: "wave 2: a"},
		"a blank stage":                 {objs: rig.List(cm("a", "stage=")), opts: waves.Options{Stages: []string{"db"}}, want: []string{`stage ""`}, live: "wave 0: a"},
		"a failing function": {objs: rig.List(cm("a")), opts: waves.Options{Wave: func(client.Object) (int, error) { return 0, errors.New("no idea") }},
			want: []string{"ConfigMap a: no idea"}},
		"a bad wait": {objs: rig.List(cm("a", "wait=no")), want: []string{waves.WaitAnnotation, `"no"`}, live: "wave 0: a"},
		"an unknown stage": {objs: rig.List(cm("a", "stage=old"), cm("b", "stage=db")), opts: waves.Options{Stages: []string{"db"}},
			want: []string{"ConfigMap a", `"old"`, `["db"]`}, live: "stage db: b; unknown stage: a"},
		"a stage twice":    {opts: waves.Options{Stages: []string{"db", "db"}}, want: []string{"stage db"}},
		"a nameless stage": {opts: waves.Options{Stages: []string{""}}, want: []string{"needs a name"}},
		"nil":              {objs: rig.List((*corev1.Secret)(nil)), want: []string{"nil"}},
		"no name":          {objs: rig.List(cm("")), want: []string{"metadata.name"}},
		"one object in two versions": {objs: rig.List(rig.Widget("w"), rig.Set(rig.Widget("w"), "apiVersion", "test.reconcilekit.io/v2")),
			want: []string{"Widget.test.reconcilekit.io w", "twice"}, live: "wave 0: w w"},
		"a cycle": {objs: rig.List(cm("a", after("/ConfigMap/b")), cm("b", after("/ConfigMap/c")), cm("c", after("/ConfigMap/b"))),
			want: []string{"cycle: ConfigMap b -> ConfigMap c -> ConfigMap b"}, live: "wave 0: c | b | a"},
		"a cycle of one": {objs: rig.List(cm("a", after("/ConfigMap/a"))), want: []string{"cycle: ConfigMap a -> ConfigMap a"}, live: "wave 0: a"},
		"a cycle through a Namespace": {objs: rig.List(rig.Namespace("ns", after("/namespaces/ns/ConfigMap/a")), rig.In("ns", cm("a"))),
			want: []string{"cycle: ConfigMap ns/a -> Namespace ns -> ConfigMap ns/a"}, live: "wave 0: ns | a"},
		"an edge to a later wave": {objs: rig.List(cm("a", after("/ConfigMap/b")), cm("b", "wave=1")),
			want: []string{"ConfigMap a", "wave 0", "depends on ConfigMap b", "later wave 1"}, live: "wave 0: a; wave 1: b"},
		"an edge to nothing": {objs: rig.List(cm("a", after("apps/namespaces/ns/Deployment/db"))), want: []string{"ConfigMap a", "Deployment.apps ns/db"}, live: "wave 0: a"},
		"a malformed edge":   {objs: rig.List(cm("a", after("ConfigMap/b", "/ConfigMap/b")), cm("b")), want: []string{"ConfigMap a", `"ConfigMap/b"`}, live: "wave 0: b | a"},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := waves.Sort(nil, c.objs, c.opts)
			rig.WantError(t, err, c.want...)
			rig.Equal(t, "permanent", report.IsPermanent(err), true)
			rig.Equal(t, "steps beside the error", len(plan.Steps()), 0)
			plan, err = waves.SortLive(nil, c.objs, c.opts)
			rig.Equal(t, "SortLive fails", err != nil, c.live == "")
			rig.Equal(t, "SortLive", outline(plan), c.live)
		})
	}
}

func TestSortRefusesHooksThatAreNotForInstall(t *testing.T) {
	for key, hooks := range map[string][]string{
		"helm.sh/hook":            {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"},
		"argocd.argoproj.io/hook": {"PreDelete", "PostDelete", "SyncFail", "Skip"},
	} {
		for _, hook := range hooks {
			for _, value := range []string{hook, "other, " + hook} {
				_, err := waves.Sort(nil, rig.List(rig.Job("wipe", "x", key+"="+value)), waves.Options{})
				rig.WantError(t, err, "Job.batch wipe", key, hook+" hook")
			}
		}
	}
}

// randomObjects returns objects with distinct names, and the pairs of names of
// which the first must come in an earlier step. Only unsound edges can be refused.
func randomObjects(r *rand.Rand, sound bool) (objs []client.Object, edges [][2]string) {
	const size = 16
	var targets []string
	for i := range size {
		name := fmt.Sprintf("o%d-%d", r.IntN(100), i)
		obj := []*rig.Object{cm(name), rig.Deployment(name), rig.Widget(name), rig.Gadget("x.io", name)}[r.IntN(4)]
		objs = append(objs, rig.In("ns", rig.With(obj, "wave="+strconv.Itoa(i/6))))
		targets = append(targets, obj.GroupVersionKind().Group+"/namespaces/ns/"+obj.GetKind()+"/"+name)
		edges = append(edges, [2]string{"ns", name})
		if obj.GetKind() == "Gadget" {
			edges = append(edges, [2]string{"gadgets.x.io", name})
		}
		if i >= 6 {
			edges = append(edges, [2]string{objs[i-6].GetName(), name})
		}
	}
	for i := 1; i < size; i++ {
		var deps []string
		for range r.IntN(3) {
			j := r.IntN(i)
			if !sound {
				j = i/6*6 + r.IntN(4)
			}
			deps, edges = append(deps, targets[j]), append(edges, [2]string{objs[j].GetName(), objs[i].GetName()})
		}
		objs[i] = rig.With(objs[i].(*rig.Object), after(deps...))
	}
	late := "wave=" + strconv.Itoa(r.IntN(5))
	return append(objs, rig.Namespace("ns", late), rig.CRD("x.io", late)), edges
}

func TestSortHonoursEveryEdge(t *testing.T) {
	for seed := range uint64(100) {
		objs, edges := randomObjects(rand.New(rand.NewPCG(seed, 0)), true)
		plan, err := waves.Sort(nil, objs, waves.Options{})
		rig.Must(t, err)
		at := map[string]int{}
		for i, step := range plan.Steps() {
			for _, obj := range step.Objects {
				at[obj.GetName()] = i
			}
		}
		rig.Equal(t, "objects in the plan", len(at), len(objs))
		for _, e := range edges {
			if at[e[0]] >= at[e[1]] {
				t.Fatalf("seed %d: %s is not before %s in %s", seed, e[0], e[1], outline(plan))
			}
		}
	}
}

func TestSortIgnoresTheOrderOfItsInput(t *testing.T) {
	cycles := 0
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		objs, _ := randomObjects(r, seed%2 == 0)
		result := func() string {
			desired, err := waves.Sort(nil, objs, waves.Options{})
			live, liveErr := waves.SortLive(nil, objs, waves.Options{})
			rig.Must(t, liveErr)
			return fmt.Sprintln(outline(desired), err, outline(live))
		}
		want := result()
		if strings.Contains(want, "cycle") {
			cycles++
		}
		for range 5 {
			r.Shuffle(len(objs), func(i, j int) { objs[i], objs[j] = objs[j], objs[i] })
			given := slices.Clone(objs)
			rig.Equal(t, fmt.Sprint("seed ", seed), result(), want)
			rig.Equal(t, "the caller's slice", rig.Names(objs), rig.Names(given))
		}
	}
	if cycles == 0 {
		t.Error("no input had a cycle, so the errors were not compared")
	}
}
