package main

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTransientErrorsAreRetriedBriefly(t *testing.T) {
	s := newShell(t)
	var outage atomic.Int32
	s.connect(clustertest.Intercept(rig.Cluster().Config(), func(req clustertest.Request, _ func() error) error {
		if req.IsWrite() && req.Name == "a" && outage.Add(-1) >= 0 {
			return apierrors.NewServiceUnavailable("try later")
		}
		return nil
	}))
	s.write(rig.ConfigMap("a"))

	outage.Store(1000)
	rig.WantText(t, s.run(exitError, "app.yaml"), "ConfigMap NS/a", "try later")
	if n := s.count("apply", "a"); n != 1+retries {
		t.Fatalf("it was sent %d times, want %d", n, 1+retries)
	}
	outage.Store(2)
	wantLines(t, s.run(exitDone, "app.yaml"), "wave 0", "  created ConfigMap NS/a", "done")
}

func TestMissingKubeconfig(t *testing.T) {
	s := newShell(t)
	s.kubeconfig += ".missing"
	rig.WantText(t, s.run(exitError, "-delete"), "set KUBECONFIG")
}

func TestNamespacedRights(t *testing.T) {
	s := newShell(t)
	cfg := rig.Cluster().Config()
	cfg.Impersonate.UserName = s.NS
	s.connect(cfg)
	s.write(rig.ConfigMap("a"))
	rig.WantText(t, s.run(exitError, "app.yaml"), `cannot get resource "configmaps"`)
	if n := s.count("get", "app"); n != 1 {
		t.Fatalf("a forbidden request was sent %d times", n)
	}

	s.kubectl("create", "role", "sync", "--verb=get,list,create,patch,delete", "--resource=configmaps")
	s.kubectl("create", "rolebinding", "sync", "--role=sync", "--user="+s.NS)
	rig.Eventually(t, func() error {
		return rig.Cluster().Kubectl(t.Context(), "-n", s.NS, "--as", s.NS, "auth", "can-i", "get", "configmaps").Run()
	})
	s.run(exitDone, "app.yaml")
	s.run(exitDone, "-delete")
	s.Want(rig.Gone, parent, rig.ConfigMap("a"))
}

func TestTimeoutInMidRequestWhileWaiting(t *testing.T) {
	s := newShell(t)
	s.write(rig.Deployment("db"))
	s.run(exitDone, "-no-wait", "app.yaml")

	// The server stops answering once the first pass has looked at the Deployment and the next begins.
	var looked atomic.Bool
	var reads atomic.Int32
	s.connect(clustertest.Intercept(rig.Cluster().Config(), func(req clustertest.Request, _ func() error) error {
		if req.Resource == "deployments" {
			looked.Store(true)
		} else if looked.Load() && req.Name == "app" && reads.Add(1) > 1 {
			<-t.Context().Done()
		}
		return nil
	}))
	rig.WantText(t, s.run(exitWaiting, "-timeout", "3s", "app.yaml"), "timed out after 3s: waiting for Deployment.apps NS/db")
}

// The loop's timing is tested on a simulated clock.
func TestPollBacksOffAndEndsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var passes []time.Duration
		err := poll(t.Context(), time.Minute, newPrinter(io.Discard, command{}), func(context.Context) (outcome, error) {
			passes = append(passes, time.Since(start))
			return outcome{}, nil
		})
		n := len(passes)
		if !errors.Is(err, errTimeout) || time.Since(start) != time.Minute || passes[1] != firstDelay || passes[n-1]-passes[n-2] != lastDelay {
			t.Fatalf("got %v after %v, with passes at %v", err, time.Since(start), passes)
		}
	})
}

func TestPassThatIsCutShort(t *testing.T) {
	created := report.Entries{{Ref: report.Ref{Kind: "ConfigMap", Name: "a"}, Action: report.Created}}
	for name, c := range map[string]struct {
		answered int
		entries  report.Entries
		want     error
	}{
		"the server never answered": {want: context.DeadlineExceeded},
		"in the first pass's work":  {entries: created, want: errTimeout},
		"while waiting":             {answered: 1, want: errTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			err := poll(t.Context(), time.Minute, newPrinter(io.Discard, command{}), func(ctx context.Context) (outcome, error) {
				if c.answered--; c.answered >= 0 {
					return outcome{}, nil
				}
				<-ctx.Done()
				return outcome{entries: c.entries}, ctx.Err()
			})
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
}
