package finalizer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	dns    = "example.com/dns"
	bucket = "example.com/bucket"
	user   = "example.com/user"
	theirs = rig.HoldFinalizer
)

// fixture is one object, and a client whose requests are recorded.
type fixture struct {
	*rig.Hands
	clustertest.Recorder
	c   client.Client
	app *rig.Object
}

func newFixture(t *testing.T, finalizers ...string) *fixture {
	t.Parallel()
	f := &fixture{Hands: rig.NewHands(t), app: rig.App("shop")}
	f.app.SetFinalizers(finalizers)
	f.app = f.Create(f.app)
	f.connect(rig.Cluster().Config())
	return f
}

// connect makes a new client, as a new process would.
func (f *fixture) connect(cfg *rest.Config) {
	var err error
	f.c, err = client.New(f.Wrap(cfg), client.Options{Scheme: f.Client.Scheme(), Mapper: f.Client.RESTMapper()})
	rig.Must(f.T, err)
}

// race runs change between the caller's read and its first write.
func (f *fixture) race(change string) {
	patch := client.RawPatch(types.MergePatchType, []byte(change))
	once := sync.OnceValue(func() error { return f.Client.Patch(f.T.Context(), f.Placed(rig.App("shop")), patch) })
	f.connect(clustertest.Intercept(rig.Cluster().Config(), func(clustertest.Request, func() error) error { return once() }))
}

func (f *fixture) terminate() {
	f.Delete(f.app)
	f.reread()
}

func (f *fixture) reread() { f.app = f.Get(f.app) }

func (f *fixture) wantFinalizers(want ...string) {
	f.T.Helper()
	if got := f.Get(f.app).GetFinalizers(); !slices.Equal(got, want) {
		f.T.Fatalf("the cluster has the finalizers %q, want %q", got, want)
	}
}

func (f *fixture) wantRequests(want int) {
	f.T.Helper()
	if got := f.Requests(); len(got) != want {
		f.T.Fatalf("got the requests %v, want %d", got, want)
	}
}

func wantStale(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, report.ErrStale) || report.IsPermanent(err) {
		t.Fatalf("got %v, want an ErrStale that is worth a retry", err)
	}
	rig.WantError(t, err, "App.test.reconcilekit.io", "/shop")
}

// journal lists the clean-ups that ran.
type journal []string

func (j *journal) step(name string, status report.Status, err error) finalizer.Step {
	return finalizer.Step{Name: name, Run: func(context.Context) (report.Status, error) {
		*j = append(*j, name)
		return status, err
	}}
}

func (j *journal) done(name string) finalizer.Step {
	return j.step(name, report.Status{Done: true}, nil)
}

func (j *journal) want(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(*j, want) {
		t.Fatalf("ran %q, want %q", *j, want)
	}
}
