// Package workloads_test shows what a Kit does for workloads, with the real StatefulSet and DaemonSet controllers.
package workloads_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMain(m *testing.M) {
	rig.MainWithControllers(m, "statefulset-controller", "daemonset-controller")
}

type result = reconcilekit.Result

func equal(got, want any) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func says(text string) func(result) error {
	return func(res result) error {
		if !strings.Contains(res.Condition().Message, text) {
			return fmt.Errorf("the condition does not say %q", text)
		}
		return nil
	}
}

func entryOf(res result, obj *rig.Object) report.Entry {
	for _, e := range res.Entries {
		if e.Ref.Kind == obj.GetKind() && e.Ref.Name == obj.GetName() {
			return e
		}
	}
	return report.Entry{}
}

// atRest syncs until a pass is done and sends nothing.
func atRest(c *kitrig.Case, desired ...*rig.Object) {
	c.T.Helper()
	c.Until(func() (result, error) { c.Recorder.Reset(); return c.Sync(desired...) }, func(res result) error {
		return errors.Join(kitrig.Done(res), equal(c.Recorder.Requests(), []clustertest.Request{}))
	})
}

func settings(value string, annotations ...string) *rig.Object {
	return rig.Set(rig.ConfigMap("settings", annotations...), "data.key", value)
}

// using returns a copy of a workload that takes all of ConfigMap settings, and one key of Secret tls if there is one.
func using(workload *rig.Object, image string) *rig.Object {
	return rig.Set(workload, "spec.template.spec", rig.YAML(`containers: [{name: app, image: %q, envFrom: [{configMapRef: {name: settings}}],
  env: [{name: KEY, valueFrom: {secretKeyRef: {name: tls, key: key, optional: true}}}]}]`, image).Object)
}

// rolls counts the changes of a workload's Pod template, by looking after each write to it.
type rolls struct {
	hands    *rig.Hands
	workload *rig.Object
	mu       sync.Mutex
	last     string
	count    int
}

func (r *rolls) look() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if live := r.hands.Find(r.workload); live != nil {
		template := fmt.Sprint(rig.Field(live, "spec.template"))
		if r.last != "" && template != r.last {
			r.count++
		}
		r.last = template
	}
	return r.count
}

func (r *rolls) intercept(req clustertest.Request, send func() error) error {
	if !req.IsWrite() || req.Name != r.workload.GetName() {
		return nil
	}
	defer r.look()
	return send()
}

func (r *rolls) want(n int, after string) {
	r.hands.T.Helper()
	if got := r.look(); got != n {
		r.hands.T.Fatalf("after %s: %d rolls, want %d", after, got, n)
	}
}

func countRolls(c *kitrig.Case, workload *rig.Object) *rolls {
	r := &rolls{hands: c.Hands, workload: workload}
	c.Inject(r.intercept)
	return r
}

// dieAt syncs until the operator has died at its nth write, and starts a new one. It is false if
// there are fewer writes. To die at a read is the same to the cluster as to die at the next write.
func dieAt(c *kitrig.Case, n int32, otherwise kitrig.Fault, desired ...*rig.Object) bool {
	var writes atomic.Int32
	c.Inject(func(req clustertest.Request, send func() error) error {
		if req.IsWrite() && writes.Add(1) >= n {
			return errors.New("the operator is dead")
		}
		if otherwise == nil {
			return nil
		}
		return otherwise(req, send)
	})
	rig.Eventually(c.T, func() error {
		if res, err := c.Sync(desired...); writes.Load() < n && !res.Done() {
			return errors.Join(err, errors.New(res.Condition().Message))
		}
		return nil
	})
	c.Inject(otherwise)
	c.Restart()
	return writes.Load() >= n
}
