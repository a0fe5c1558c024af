package finalizer_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAddAndRemoveSendOnePatchEachAndKeepTheObjectCurrent(t *testing.T) {
	f := newFixture(t, theirs)
	rig.Must(t, finalizer.Add(t.Context(), f.c, f.app, dns, bucket, dns, user))
	f.wantFinalizers(theirs, dns, bucket, user)
	rig.Must(t, finalizer.Remove(t.Context(), f.c, f.app, dns, user))
	f.wantFinalizers(theirs, bucket)
	f.wantRequests(2)
	if got := f.app.GetFinalizers(); !slices.Equal(got, []string{theirs, bucket}) {
		t.Errorf("the object in hand has the finalizers %q", got)
	}
	f.WantField(f.app, "metadata.resourceVersion", f.app.GetResourceVersion())
}

func TestNoRequestIsSentWhenNothingIsToDo(t *testing.T) {
	f := newFixture(t, theirs, dns)
	rig.Must(t, finalizer.Add(t.Context(), f.c, f.app, dns))
	rig.Must(t, finalizer.Add(t.Context(), f.c, f.app))
	rig.Must(t, finalizer.Remove(t.Context(), f.c, f.app, bucket))

	f.terminate()
	rig.Must(t, finalizer.Add(t.Context(), f.c, f.app, dns))
	var ran journal
	if status, err := finalizer.Run(t.Context(), f.c, f.app, ran.done(bucket)); err != nil || !status.Done {
		t.Errorf("got %+v and %v, want done", status, err)
	}
	ran.want(t)
	f.wantRequests(0)
}

func TestAnotherClientsFinalizerIsNeitherDroppedNorAddedBack(t *testing.T) {
	const (
		addTheirs    = `{"metadata":{"finalizers":["` + dns + `","` + theirs + `"]}}`
		removeTheirs = `{"metadata":{"finalizers":["` + dns + `"]}}`
	)
	add := func(f *fixture) error { return finalizer.Add(f.T.Context(), f.c, f.app, bucket) }
	remove := func(f *fixture) error { return finalizer.Remove(f.T.Context(), f.c, f.app, dns) }
	for name, test := range map[string]struct {
		read         []string
		change       string
		write        func(*fixture) error
		raced, final []string
	}{
		"added during Add":      {[]string{dns}, addTheirs, add, []string{dns, theirs}, []string{dns, theirs, bucket}},
		"removed during Add":    {[]string{theirs, dns}, removeTheirs, add, []string{dns}, []string{dns, bucket}},
		"added during Remove":   {[]string{dns}, addTheirs, remove, []string{dns, theirs}, []string{theirs}},
		"removed during Remove": {[]string{theirs, dns}, removeTheirs, remove, []string{dns}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.read...)
			f.race(test.change)
			wantStale(t, test.write(f))
			f.wantFinalizers(test.raced...)
			if got := f.app.GetFinalizers(); !slices.Equal(got, test.read) {
				t.Errorf("a failed write left the finalizers %q on the object in hand", got)
			}

			f.reread()
			rig.Must(t, test.write(f))
			f.wantFinalizers(test.final...)
		})
	}

	t.Run("removed during Run", func(t *testing.T) {
		f := newFixture(t, theirs, dns)
		f.terminate()
		f.race(removeTheirs)
		var ran journal
		_, err := finalizer.Run(t.Context(), f.c, f.app, ran.done(dns))
		wantStale(t, err)
		f.wantFinalizers(dns)

		f.reread()
		_, err = finalizer.Run(t.Context(), f.c, f.app, ran.done(dns))
		rig.Must(t, err)
		f.Want(rig.Gone, f.app)
	})
}

func TestAStaleObjectIsNotWritten(t *testing.T) {
	vanish := func(f *fixture) {
		f.Patch(f.app, `metadata: {finalizers: null}`)
		f.Delete(f.app)
	}
	recreate := func(f *fixture) *rig.Object {
		vanish(f)
		again := rig.App("shop")
		again.SetFinalizers([]string{dns})
		return f.Create(again)
	}
	for name, change := range map[string]func(*fixture){
		"changed":     func(f *fixture) { f.Patch(f.app, `spec: {size: 2}`) },
		"terminating": func(f *fixture) { f.Delete(f.app) },
		"deleted":     vanish,
		"re-created":  func(f *fixture) { recreate(f) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, dns)
			change(f)
			before := f.Find(f.app)
			wantStale(t, finalizer.Add(t.Context(), f.c, f.app, bucket))
			wantStale(t, finalizer.Remove(t.Context(), f.c, f.app, dns))
			if before == nil {
				f.Want(rig.Gone, f.app)
			} else {
				f.WantField(f.app, "metadata.resourceVersion", before.GetResourceVersion())
			}
		})
	}

	// A cluster that is restored from backup can hand out a resourceVersion again.
	t.Run("re-created with the same resourceVersion", func(t *testing.T) {
		f := newFixture(t, dns)
		f.app.SetResourceVersion(recreate(f).GetResourceVersion())
		rig.WantError(t, finalizer.Remove(t.Context(), f.c, f.app, dns), "/shop")
		f.wantFinalizers(dns)
	})
}

func TestPendingChangesStayInHandAndOffTheCluster(t *testing.T) {
	t.Run("unstructured", func(t *testing.T) {
		f := newFixture(t)
		pending := rig.Set(rig.Set(rig.Set(f.app, "status.phase", "Pending"), "spec.size", "big"), "metadata.labels.a", "b")
		rig.Must(t, finalizer.Add(t.Context(), f.c, pending, dns))
		for path, want := range map[string]string{"status.phase": "Pending", "spec.size": "big", "metadata.labels.a": "b"} {
			if got := rig.Field(pending, path); got != want {
				t.Errorf("%s in hand is %v, want %s", path, got, want)
			}
			f.WantField(f.app, path, nil)
		}
		rig.Must(t, f.c.Status().Update(t.Context(), pending))
		f.WantField(f.app, "status.phase", "Pending")
	})

	t.Run("typed, through Run", func(t *testing.T) {
		f := newFixture(t)
		web := f.Create(rig.Set(rig.Service("web"), "metadata.finalizers", []any{dns, theirs}))
		f.Delete(web)
		service := &corev1.Service{}
		rig.Must(t, f.c.Get(t.Context(), client.ObjectKeyFromObject(web), service))
		service.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "False", Reason: "Deleting", LastTransitionTime: metav1.Now()}}

		_, err := finalizer.Run(t.Context(), f.c, service, new(journal).done(dns))
		rig.Must(t, err)
		f.WantField(web, "status.conditions", nil)
		rig.Must(t, f.c.Status().Update(t.Context(), service))
		if len(service.Status.Conditions) != 1 || !slices.Equal(service.Finalizers, []string{theirs}) {
			t.Errorf("got the conditions %v and the finalizers %q", service.Status.Conditions, service.Finalizers)
		}
	})
}

func TestAddRefusesMisuseWithoutARequest(t *testing.T) {
	f := newFixture(t, theirs)
	refused := func(obj client.Object, name, why string) {
		t.Helper()
		err := finalizer.Add(t.Context(), f.c, obj, dns, name)
		rig.WantError(t, err, why)
		if !report.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
	for _, name := range []string{"", "example.com/", "example.com/a b", "a/b/c"} {
		refused(f.app, name, "not of the form")
	}
	refused((*corev1.ConfigMap)(nil), bucket, "nil")
	refused(f.Placed(rig.App("shop")), bucket, "read it from the cluster first")
	f.terminate()
	refused(f.app, bucket, "being deleted")
	f.wantRequests(0)
}

func TestPatchIsTheOnlyRightNeeded(t *testing.T) {
	f := newFixture(t)
	cfg := rig.Cluster().Config()
	cfg.Impersonate.UserName = f.NS
	f.connect(cfg)
	err := finalizer.Add(t.Context(), f.c, f.app, dns)
	rig.WantError(t, err, "/shop", `cannot patch resource "apps"`)
	if !apierrors.IsForbidden(err) {
		t.Errorf("IsForbidden does not see through %v", err)
	}

	f.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: patch},
  rules: [{apiGroups: [test.reconcilekit.io], resources: [apps], verbs: [patch]}]}`))
	f.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: patch},
  roleRef: {kind: Role, name: patch}, subjects: [{kind: User, name: %s}]}`, f.NS))
	rig.Eventually(t, func() error { return finalizer.Add(t.Context(), f.c, f.app, dns) })
	f.terminate()
	_, err = finalizer.Run(t.Context(), f.c, f.app, new(journal).done(dns))
	rig.Must(t, err)
	f.Want(rig.Gone, f.app)
}

func TestAddLeavesANameWithoutADomainToTheServer(t *testing.T) {
	f := newFixture(t)
	const old = "deletion.finalizers.example.com"
	rig.Must(t, finalizer.Add(t.Context(), f.c, f.app, old))
	f.WantField(rig.App(f.app.GetName()), "metadata.finalizers", []string{old})

	err := finalizer.Add(t.Context(), f.c, f.Create(rig.ConfigMap("built-in")), old)
	rig.WantError(t, err, "ConfigMap", old)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
}
