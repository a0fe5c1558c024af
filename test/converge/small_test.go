package converge_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// small is an operator that has only package apply. The Case gives it a parent, and a Kit to move on to.
type small struct {
	*kitrig.Case
	// client is the operator's, and has no cache until useCache.
	client client.Client
	opts   apply.Options
}

func newSmall(t *testing.T) *small {
	t.Helper()
	return smallOn(newCase(t))
}

func smallOn(c *kitrig.Case) *small {
	c.T.Helper()
	direct, err := client.New(c.Recorder.Wrap(c.REST), client.Options{Scheme: c.Client.Scheme()})
	rig.Must(c.T, err)
	return &small{Case: c, client: direct, opts: apply.Options{Manager: c.Name}}
}

// useCache gives it the client of a manager that has just started.
func (s *small) useCache(adjust ...func(*cluster.Options)) {
	s.T.Helper()
	home, err := cluster.New(s.Recorder.Wrap(s.REST), func(o *cluster.Options) {
		o.Scheme, o.Cache.DefaultNamespaces = s.Client.Scheme(), map[string]cache.Config{s.NS: {}}
		for _, f := range adjust {
			f(o)
		}
	})
	rig.Must(s.T, err)
	go func() { _ = home.Start(s.T.Context()) }() // a failure shows in the wait below
	if !home.GetCache().WaitForCacheSync(s.T.Context()) {
		s.T.Fatal("the cache did not start")
	}
	s.client = home.GetClient()
}

// typed returns obj in its Go type, or a copy if it has none.
func (s *small) typed(obj *rig.Object) client.Object {
	s.T.Helper()
	if !s.Client.Scheme().Recognizes(obj.GroupVersionKind()) {
		return obj.DeepCopy()
	}
	typed, err := s.Client.Scheme().New(obj.GroupVersionKind())
	rig.Must(s.T, err)
	rig.Must(s.T, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
	typed.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return typed.(client.Object)
}

// try is one call for the live parent. The recorder then has only that call's requests.
func (s *small) try(obj *rig.Object) (controllerutil.OperationResult, error) {
	s.T.Helper()
	return s.tryFor(s.Get(s.Parent), obj)
}

func (s *small) tryFor(owner, obj *rig.Object) (controllerutil.OperationResult, error) {
	s.T.Helper()
	s.Recorder.Reset()
	return apply.Object(s.T.Context(), s.client, owner, s.typed(obj), s.opts)
}

func (s *small) want(op controllerutil.OperationResult, obj *rig.Object) {
	s.T.Helper()
	got, err := s.try(obj)
	rig.Must(s.T, err)
	if got != op {
		s.T.Fatalf("%s %s was %s, want %s", obj.GetKind(), obj.GetName(), got, op)
	}
}

// catchUp waits until the cache has the live version of obj.
func (s *small) catchUp(obj *rig.Object) {
	s.T.Helper()
	live, cached := s.Get(obj), s.typed(obj)
	rig.Eventually(s.T, func() error {
		err := s.client.Get(s.T.Context(), client.ObjectKeyFromObject(live), cached)
		if err == nil && cached.GetResourceVersion() != live.GetResourceVersion() {
			return errors.New("the cache is behind")
		}
		return err
	})
}

// wantRequests takes those of the last call, as in "get deployments, apply deployments". An informer's do not count.
func (s *small) wantRequests(want string) {
	s.T.Helper()
	var all []string
	for _, r := range s.Recorder.Requests() {
		if r.Verb != "list" && r.Verb != "watch" && r.Verb != "discover" {
			all = append(all, r.Verb+" "+r.Resource)
		}
	}
	if got := strings.Join(all, ", "); got != want {
		s.T.Fatalf("got the requests %q, want %q", got, want)
	}
}

// wantFree asserts that obj costs nothing, once the cache has it.
func (s *small) wantFree(obj *rig.Object) {
	s.T.Helper()
	s.catchUp(obj)
	s.want(none, obj)
	s.wantRequests("")
}

const (
	none    = controllerutil.OperationResultNone
	created = controllerutil.OperationResultCreated
	updated = controllerutil.OperationResultUpdated
)

// mutate has a webhook answer each create and update of the resource in the case's namespace with a JSON patch, or with "deny".
func mutate(c *kitrig.Case, probe *rig.Object, resource string, patch func(obj *rig.Object) string) {
	c.T.Helper()
	var called atomic.Bool
	config, _ := serve(c.T.(*testing.T), func(request map[string]any) map[string]any {
		called.Store(true)
		ops := patch(&rig.Object{Object: request["object"].(map[string]any)})
		if ops == "" || ops == "deny" {
			return map[string]any{"allowed": ops == ""}
		}
		return map[string]any{"allowed": true, "patchType": "JSONPatch", "patch": base64.StdEncoding.EncodeToString([]byte(ops))}
	})
	jsonPatch(c, c.Create(webhook(c, "MutatingWebhookConfiguration", config)), fmt.Sprintf(`[
  {op: add, path: /webhooks/0/namespaceSelector, value: {matchLabels: {kubernetes.io/metadata.name: %s}}},
  {op: add, path: /webhooks/0/rules, value: [{apiGroups: ["*"], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE]}]}]`,
		c.NS, resource))
	rig.Eventually(c.T, func() error {
		err := c.Client.Create(c.T.Context(), c.Placed(rig.Set(probe, "metadata.name", "probe")), client.DryRunAll)
		if err == nil && !called.Load() {
			return errors.New("the webhook is not called yet")
		}
		return err
	})
}

// reconcileSmall is a whole pass with apply, waves and prune.
func reconcileSmall(
	ctx context.Context, c client.Client, parent client.Object, desired []client.Object, kinds []client.ObjectList, opts apply.Options,
) (report.Entries, error) {
	plan, err := waves.Sort(c.Scheme(), desired, waves.Options{})
	if err != nil {
		return nil, err
	}
	entries, err := plan.Apply(ctx, nil, func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error) {
		return apply.Object(ctx, c, parent, obj, opts)
	})
	if err != nil || !entries.Done() {
		return entries, err
	}
	pruned, err := prune.Owned(ctx, c, parent, desired, kinds, prune.Options{})
	return append(entries, pruned...), err
}
