package kit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// underManager gives c a Kit that is made from a manager with those options.
func underManager(c *kitrig.Case, opts ctrl.Options) {
	c.T.Helper()
	opts.Metrics = metricsserver.Options{BindAddress: "0"}
	mgr, err := ctrl.NewManager(c.Recorder.Wrap(c.REST), opts)
	rig.Must(c.T, err)
	c.Kit, err = reconcilekit.New(mgr, c.Name, c.Config)
	rig.Must(c.T, err)
}

func TestAManagersDryRunWritesNothing(t *testing.T) {
	c := kitrig.New(t, unwatched)
	changed, dropped, added := rig.ConfigMap("changed"), rig.ConfigMap("dropped"), rig.Secret("added")
	c.Converge(changed, dropped)
	underManager(c, ctrl.Options{Client: client.Options{DryRun: ptr.To(true)}})
	c.Recorder.Reset()
	for range 2 {
		res := pass(t, c.Syncing(rig.Set(changed, "data.key", "new"), added))
		entry(t, res, report.Created, added)
		entry(t, res, report.Deleted, dropped)
	}
	c.Delete(c.Parent)
	pass(t, c.Teardown)
	wantNone(t, c.Recorder.Writes())
	c.WantField(changed, "data.key", "value")
	c.Want(rig.Intact, dropped)
	c.Want(rig.Gone, added)
}

// In these changes a write builds on an earlier one, which a dry run has not stored.
func TestAManagersDryRunRepairsRecreatesAndAdoptsNothing(t *testing.T) {
	c := kitrig.New(t, unwatched, noWait)
	c.Options.Recreate, c.Options.Apply.Adopt = true, true
	web, frozen, stranger := rig.Deployment("web"), rig.Set(rig.ConfigMap("frozen"), "immutable", true), rig.ConfigMap("stranger")
	c.Converge(web, frozen)
	c.Create(stranger)
	desired := []*rig.Object{rig.Set(web, "spec.strategy.type", "Recreate"), rig.Set(frozen, "data.key", "new"), stranger}
	underManager(c, ctrl.Options{Client: client.Options{DryRun: ptr.To(true)}})
	c.Recorder.Reset()

	res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	entry(t, res, report.Configured, web)
	entry(t, res, report.Recreated, frozen)
	entry(t, res, report.Configured, stranger)
	previewed := len(c.Recorder.Requests())

	for range 2 {
		res := pass(t, c.Syncing(desired...))
		entry(t, res, report.Configured, web)
		entry(t, res, report.Deleted, frozen)
		entry(t, res, report.Configured, stranger)
	}
	wantNone(t, c.Recorder.Writes())
	rig.WantText(t, fmt.Sprint(c.Recorder.Requests()[previewed:]),
		"patch deployments.apps "+c.NS+"/web (dry run) (200)",
		"delete configmaps "+c.NS+"/frozen (dry run) (200)",
		"apply configmaps "+c.NS+"/stranger (dry run) (200)")
}

func TestAWrapperOfTheManagersClientSeesEveryWrite(t *testing.T) {
	c := kitrig.New(t, unwatched, noWait)
	c.Options.Recreate = true
	var seen atomic.Int64
	var refusing atomic.Bool
	through := func(write func() error) error {
		if refusing.Load() {
			return errors.New("the wrapper refuses")
		}
		seen.Add(1)
		return write()
	}
	underManager(c, ctrl.Options{NewClient: func(cfg *rest.Config, opts client.Options) (client.Client, error) {
		inner, err := client.NewWithWatch(cfg, opts)
		return interceptor.NewClient(inner, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
				return through(func() error { return c.Create(ctx, obj, opts...) })
			},
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				return through(func() error { return c.Patch(ctx, obj, patch, opts...) })
			},
			Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
				return through(func() error { return c.Delete(ctx, obj, opts...) })
			},
		}), err
	}})
	frozen := rig.Set(rig.ConfigMap("frozen"), "immutable", true)
	c.Converge(frozen, rig.Secret("dropped"), rig.ConfigMap("kept", "keep=always"))
	frozen = rig.Set(frozen, "data.key", "new")
	entry(t, c.Converge(frozen), report.Recreated, frozen)

	refusing.Store(true)
	_, err := c.Sync(frozen, rig.ConfigMap("refused"))
	rig.WantError(t, err, "the wrapper refuses")
	refusing.Store(false)
	c.Finish()
	sent := slices.DeleteFunc(c.Recorder.Requests(), func(r clustertest.Request) bool { return !r.IsWrite() && !r.DryRun })
	if int(seen.Load()) != len(sent) {
		t.Fatalf("the wrapper saw %d writes of %v", seen.Load(), sent)
	}
}

// Each kind has a burst of its own, and a limiter that all shared would take hours to refill.
func TestEachKindHasItsOwnRateLimit(t *testing.T) {
	c := kitrig.New(t, unwatched)
	var desired []*rig.Object
	for i := range 20 {
		name := fmt.Sprint("member-", i)
		desired = append(desired, rig.ConfigMap(name), rig.Secret(name), rig.Widget(name))
	}
	c.REST.QPS, c.REST.Burst = 0.0001, 45
	underManager(c, ctrl.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour) // a wait beyond the deadline fails at once
	defer cancel()
	_, err := c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	res, err := c.Kit.Teardown(ctx, c.Get(c.Parent), c.Options)
	rig.Must(t, errors.Join(err, kitrig.Done(res)))
}

func TestACRDThatChangesItsVersionsWorksThroughAManager(t *testing.T) {
	c := kitrig.New(t, unwatched)
	underManager(c, ctrl.Options{})
	group := c.NS + ".example.com"
	crd := c.Create(rig.CRD(group))
	converge := func(desired ...*rig.Object) {
		rig.Eventually(t, func() error {
			res, err := c.Sync(desired...)
			return errors.Join(err, kitrig.Done(res))
		})
	}
	converge(rig.Gadget(group, "stays"), rig.Gadget(group, "dropped"))
	uid := c.Get(rig.Gadget(group, "stays")).GetUID()

	const schema = `schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`
	c.Patch(crd, `spec: {versions: [{name: v1, served: false, storage: false, %s}, {name: v2, served: true, storage: true, %[1]s}]}`, schema)
	v2 := func(name string) *rig.Object { return rig.Set(rig.Gadget(group, name), "apiVersion", group+"/v2") }
	stays := rig.Set(v2("stays"), "spec.size", int64(2))
	converge(stays, v2("added"))
	c.WantField(stays, "spec.size", 2)
	c.WantField(stays, "metadata.uid", uid)
	c.Want(rig.Gone, v2("dropped"))
	c.Finish()
	c.Want(rig.Gone, stays, v2("added"))
}

func TestAKindThatChangesItsScopeIsNamedAsTheCause(t *testing.T) {
	c := kitrig.New(t, unwatched)
	group := c.NS + ".example.com"
	crd, gadget := c.Create(rig.Set(rig.CRD(group), "spec.scope", "Cluster")), rig.Gadget(group, "g")
	synced := func() error { _, err := c.Sync(gadget); return err }
	rig.Eventually(t, synced)
	c.Delete(crd)
	rig.Eventually(t, func() error { return c.Are(rig.Gone, crd) })
	c.Create(rig.CRD(group))
	rig.Eventually(t, func() error {
		if err := synced(); err == nil || !strings.Contains(err.Error(), "only at a restart") {
			return fmt.Errorf("got %s", fmt.Sprint(err)) // it may be nil
		}
		return nil
	})
	c.Restart()
	rig.Eventually(t, synced)
}

func TestAWarningThatQuotesASecretReachesNoLog(t *testing.T) {
	c := kitrig.New(t, unwatched)
	underManager(c, ctrl.Options{})
	var logged transcript
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { _, _ = logged.Write([]byte(line)) }, funcr.Options{}))
	sync := func(desired ...*rig.Object) error {
		_, err := c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
		return err
	}
	config, secret := rig.ConfigMap("config"), rig.Secret("secret")
	rig.Must(t, sync(config, secret))
	admit(t, c, func(req *admissionv1.AdmissionRequest) (_, denial string) { return "", "a warning about " + req.Name })

	rig.WantError(t, sync(config), "denied") // a delete
	rig.WantError(t, sync(rig.Set(config, "data.key", "new"), rig.Set(secret, "stringData.key", "new")), "denied")
	// The other warning shows that this is the log that they go to.
	if logged.has("a warning about secret") || !logged.has("a warning about config") {
		t.Fatalf("the log has %s", logged.text)
	}
}

func TestAKitFromAClientAndAReader(t *testing.T) {
	c := kitrig.New(t, unwatched)
	plain, err := client.New(c.REST, client.Options{})
	rig.Must(t, err)
	c.Kit, err = reconcilekit.NewWithClient(unreadable{plain}, plain, c.Name, c.Config)
	rig.Must(t, err)
	stays, dropped := rig.Widget("stays"), rig.ConfigMap("dropped")
	c.Converge(stays, dropped)
	c.Patch(stays, `spec: {size: 9}`)
	c.Converge(stays)
	c.WantField(stays, "spec.size", 1)
	c.Want(rig.Gone, dropped)
	_, err = c.Sync(stays, rig.Gadget("nowhere.example.com", "unknown"))
	rig.WantError(t, err, "no such kind")
	c.Finish()
	c.Want(rig.Gone, stays)

	rig.WantError(t, c.Kit.Source(c.Parent).Start(t.Context(), nil), "needs a manager")
	_, err = reconcilekit.NewWithClient(plain, plain, c.Name, reconcilekit.Config{Events: true})
	rig.WantError(t, err, "Events", "manager")
	_, err = reconcilekit.NewWithClient(plain, nil, c.Name, c.Config)
	rig.WantError(t, err, "needs a client and a reader")
}

// unreadable stands for a client whose reads come from a cache.
type unreadable struct{ client.Client }

func (unreadable) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errors.New("a read from the cache")
}

func (unreadable) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("a read from the cache")
}
