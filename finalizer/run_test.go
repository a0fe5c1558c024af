package finalizer_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestStepsRunInTheGivenOrderWhateverTheObjectLists(t *testing.T) {
	f := newFixture(t, user, dns, bucket)
	f.terminate()
	var ran journal
	if status, err := finalizer.Run(t.Context(), f.c, f.app, ran.done(dns), ran.done(bucket), ran.done(user)); err != nil || !status.Done {
		t.Fatalf("got %+v and %v, want done", status, err)
	}
	ran.want(t, dns, bucket, user)
	f.Want(rig.Gone, f.app)
}

func TestANewProcessResumesAtTheStepThatWaitedOrFailed(t *testing.T) {
	f := newFixture(t, user, theirs, bucket, dns)
	f.terminate()
	var ran journal
	// process starts from the cluster alone. Only the second step's answer varies.
	process := func(status report.Status, err error) (report.Status, error) {
		ran = nil
		f.connect(rig.Cluster().Config())
		f.reread()
		return finalizer.Run(t.Context(), f.c, f.app, ran.done(dns), ran.step(bucket, status, err), ran.done(user))
	}

	notYet := report.Status{Message: "emptying the bucket", RetryAfter: time.Minute}
	if status, err := process(notYet, nil); err != nil || status != notYet {
		t.Fatalf("got %+v and %v, want %+v", status, err, notYet)
	}
	ran.want(t, dns, bucket)
	f.wantFinalizers(user, theirs, bucket)

	f.Reset()
	status, err := process(report.Status{}, nil)
	rig.Must(t, err)
	rig.WantText(t, status.Message, bucket)
	ran.want(t, bucket)

	outage := errors.New("the store is down")
	status, err = process(report.Status{Done: true}, outage)
	rig.WantError(t, err, "/shop", bucket, outage.Error())
	if status.Done || !errors.Is(err, outage) || report.IsPermanent(err) {
		t.Fatalf("got %+v and %v, want the outage, worth a retry", status, err)
	}
	ran.want(t, bucket)
	f.wantRequests(0)

	if status, err := process(report.Status{Done: true}, nil); err != nil || !status.Done {
		t.Fatalf("got %+v and %v, want done", status, err)
	}
	ran.want(t, bucket, user)
	f.wantFinalizers(theirs)
}

func TestNoStepStartsUntilTheOneBeforeIsRecorded(t *testing.T) {
	for name, test := range map[string]struct {
		arrives bool
		resumed []string
	}{
		"the patch fails":   {false, []string{dns, dns, bucket}},
		"its reply is lost": {true, []string{dns, bucket}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, dns, bucket)
			f.terminate()
			f.connect(clustertest.Intercept(rig.Cluster().Config(), func(_ clustertest.Request, send func() error) error {
				if test.arrives {
					return errors.Join(send(), errors.New("connection lost"))
				}
				return errors.New("connection lost")
			}))
			var ran journal
			_, err := finalizer.Run(t.Context(), f.c, f.app, ran.done(dns), ran.done(bucket))
			rig.WantError(t, err, "/shop", "connection lost")
			ran.want(t, dns)

			f.connect(rig.Cluster().Config())
			f.reread()
			_, err = finalizer.Run(t.Context(), f.c, f.app, ran.done(dns), ran.done(bucket))
			rig.Must(t, err)
			ran.want(t, test.resumed...)
			f.Want(rig.Gone, f.app)
		})
	}
}

func TestRunOnAPredecessorLeavesTheNewObjectAlone(t *testing.T) {
	f := newFixture(t, dns, bucket)
	f.terminate()
	f.Patch(f.app, `metadata: {finalizers: null}`)
	f.Create(rig.Set(rig.App("shop"), "metadata.finalizers", []any{dns, bucket}))

	var ran journal
	_, err := finalizer.Run(t.Context(), f.c, f.app, ran.done(dns), ran.done(bucket))
	wantStale(t, err)
	if slices.Contains(ran, bucket) {
		t.Errorf("ran %q on an object known to be stale", ran)
	}
	f.wantFinalizers(dns, bucket)
}

func TestRunRefusesMisuseBeforeAnyStep(t *testing.T) {
	f := newFixture(t, dns, bucket)
	var ran journal
	refused := func(why string, steps ...finalizer.Step) {
		t.Helper()
		_, err := finalizer.Run(t.Context(), f.c, f.app, steps...)
		rig.WantError(t, err, "/shop", why)
		if !report.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
	refused("not being deleted", ran.done(dns))
	f.terminate()
	refused(bucket, ran.done(dns), finalizer.Step{Name: bucket})
	refused(dns, ran.done(dns), ran.done(dns))
	ran.want(t)
	f.wantRequests(0)
}
