package evidence_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// chapterAnnotation on the parent names the desired state.
const chapterAnnotation = "test.reconcilekit.io/chapter"

// story is one run of a life cycle: its desired states, and what must hold on the way.
type story struct {
	*rig.Hands
	parent   *rig.Object
	options  reconcilekit.Options
	watched  bool
	chapters []chapter
	// order has every object that is ever a member, in the steps in which they must be deleted.
	order [][]*rig.Object
	// held get a finalizer, which outlasts their deletion by some passes.
	held []*rig.Object
	// kept must never be deleted, and recreated may be deleted while they are desired.
	kept, recreated []*rig.Object
	// bystanders are as they were created.
	bystanders []*rig.Object
	// mayStay, if set, excuses an object that is there and not desired.
	mayStay func(live *rig.Object) bool
	// meanwhile is the rest of the world, which acts after each pass.
	meanwhile []func() error

	// reader needs no discovery, which would be most of the work with a CRD for each run.
	reader dynamic.Interface
	now    chapter
	// unguarded says that the parent was deleted before it had the finalizer, and done that the last pass was done.
	unguarded, done bool
	uids            map[place]types.UID
	waited          map[place]int

	mu     sync.Mutex
	broken error
}

// chapter is one desired state. check, if set, must hold once the Kit reports it done.
type chapter struct {
	name    string
	desired []*rig.Object
	check   func() error
}

// place is how a request names an object.
type place struct{ resource, namespace, name string }

func placeOf(obj *rig.Object) place {
	gvr, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return place{gvr.Resource, obj.GetNamespace(), obj.GetName()}
}

func pick(objs []*rig.Object, at place) *rig.Object {
	for _, obj := range objs {
		if placeOf(obj) == at {
			return obj
		}
	}
	return nil
}

func newStory(t *testing.T) *story {
	reader, err := dynamic.NewForConfig(rig.Cluster().Config())
	rig.Must(t, err)
	return &story{Hands: rig.NewHands(t), reader: reader, uids: map[place]types.UID{}, waited: map[place]int{}}
}

func (s *story) resource(obj *rig.Object) dynamic.ResourceInterface {
	gvr, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return s.reader.Resource(gvr).Namespace(obj.GetNamespace())
}

// live returns nil for a missing object. Unlike Hands, it may be called from the Kit's goroutines.
func (s *story) live(obj *rig.Object) *rig.Object {
	live, err := s.resource(obj).Get(s.T.Context(), obj.GetName(), metav1.GetOptions{})
	if err != nil {
		_ = s.note(client.IgnoreNotFound(err))
		return nil
	}
	return live
}

// note keeps err for the end of the pass, and returns all that was noted.
func (s *story) note(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = errors.Join(s.broken, err)
	return s.broken
}

// copyOnceThere makes bystanders with the labels and annotations of member, as soon as that exists.
func (s *story) copyOnceThere(member *rig.Object, copies ...*rig.Object) {
	s.meanwhile = append(s.meanwhile, func() error {
		if len(copies) == 0 {
			return nil
		}
		if live := s.live(member); live != nil {
			for _, obj := range copies {
				s.bystanders = append(s.bystanders, s.Create(lookalike(obj, live)))
			}
			copies = nil
		}
		return nil
	})
}

// scenario has a step for each chapter, and then the teardown.
func (s *story) scenario() clustertest.Scenario {
	scenario := clustertest.Scenario{
		Reconciler: s.start,
		Request:    reconcile.Request{NamespacedName: client.ObjectKeyFromObject(s.parent)},
		Invariant:  func(context.Context) error { return s.afterPass() },
	}
	for _, c := range s.chapters {
		scenario.Steps = append(scenario.Steps, clustertest.Step{Name: c.name, Converged: s.converged, Change: func(context.Context) error {
			s.now = c
			s.Patch(s.parent, `{metadata: {annotations: {%s: %s}}}`, chapterAnnotation, c.name)
			return nil
		}})
	}
	scenario.Steps = append(scenario.Steps, clustertest.Step{Name: "teardown", Converged: s.converged, Change: func(context.Context) error {
		s.now, s.unguarded = chapter{}, !slices.Contains(s.Get(s.parent).GetFinalizers(), teardownFinalizer)
		s.Delete(s.parent)
		return nil
	}})
	return scenario
}

// start builds the operator, as a new process would.
func (s *story) start(ctx context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
	cfg = clustertest.Intercept(cfg, func(req clustertest.Request, _ func() error) error {
		// A process that has crashed sends nothing, whatever it still tries.
		if req.IsWrite() && ctx.Err() == nil {
			if err := s.mayWrite(req); err != nil {
				_ = s.note(fmt.Errorf("%s: %w", req, err))
			}
		}
		return nil
	})
	home, err := cluster.New(cfg, func(o *cluster.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{s.NS: {}} })
	if err != nil {
		return nil, err
	}
	kit, err := reconcilekit.New(home, s.NS, reconcilekit.Config{})
	if err != nil {
		return nil, err
	}
	if s.watched {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		context.AfterFunc(ctx, queue.ShutDown)
		if err := kit.Source(s.parent.DeepCopy()).Start(ctx, queue); err != nil {
			return nil, err
		}
		go func() { _ = home.Start(ctx) }() // it ends with ctx
		if !home.GetCache().WaitForCacheSync(ctx) {
			return nil, errors.New("the cache did not start")
		}
	}
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		parent := &rig.Object{}
		parent.SetGroupVersionKind(s.parent.GroupVersionKind())
		err := home.GetAPIReader().Get(ctx, req.NamespacedName, parent)
		if s.done = apierrors.IsNotFound(err); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		var res reconcilekit.Result
		if terminating(parent) {
			res, err = kit.Teardown(ctx, parent, s.options)
		} else {
			i := slices.IndexFunc(s.chapters, func(c chapter) bool { return c.name == parent.GetAnnotations()[chapterAnnotation] })
			res, err = kit.Sync(ctx, parent, kitrig.Objects(s.chapters[i].desired...), s.options)
		}
		s.done = res.Done()
		return res.Requeue(), err
	}), nil
}

// mayWrite judges a write by the state of the cluster just before it is sent.
func (s *story) mayWrite(req clustertest.Request) error {
	at := place{req.Resource, req.Namespace, req.Name}
	if at == placeOf(s.parent) {
		return nil
	}
	step := slices.IndexFunc(s.order, func(step []*rig.Object) bool { return pick(step, at) != nil })
	if step < 0 {
		return errors.New("it was never a member")
	}
	if parent := s.live(s.parent); parent == nil || !slices.Contains(parent.GetFinalizers(), teardownFinalizer) {
		return errors.New("the parent has no finalizer")
	}
	if req.Verb != "delete" {
		return nil
	}
	if pick(s.kept, at) != nil {
		return errors.New("it is to be kept")
	}
	if want := pick(s.now.desired, at); want != nil {
		if live := s.live(want); pick(s.recreated, at) == nil || live != nil && sameContent(want, live) == nil {
			return errors.New("it is desired")
		}
		return nil
	}
	for _, obj := range slices.Concat(s.order[:step]...) {
		if pick(s.now.desired, placeOf(obj)) == nil && s.labelled(obj) {
			return fmt.Errorf("%v must be gone first", placeOf(obj))
		}
	}
	return nil
}

func (s *story) labelled(obj *rig.Object) bool {
	live := s.live(obj)
	return live != nil && live.GetLabels()[partOfLabel] != ""
}

// sameContent compares the fields that the stories change.
func sameContent(want, live *rig.Object) error {
	for _, path := range []string{"data", "spec.size", "rules"} {
		if w, l := rig.Field(want, path), rig.Field(live, path); w != nil && fmt.Sprint(w) != fmt.Sprint(l) {
			return fmt.Errorf("%v has %s = %v, want %v", placeOf(want), path, l, w)
		}
	}
	if w, l := image(want), image(live); w != l {
		return fmt.Errorf("%v has the image %s, want %s", placeOf(want), l, w)
	}
	return nil
}

func image(workload *rig.Object) string {
	if containers, _ := rig.Field(workload, "spec.template.spec.containers").([]any); len(containers) > 0 {
		return containers[0].(map[string]any)["image"].(string)
	}
	return ""
}

// afterPass lets the world act. It holds the Kit to its word at once: a pass that
// says "done" asks for no other, so what it has left behind would stay.
func (s *story) afterPass() error {
	if s.done {
		if err := s.settled(); err != nil {
			return s.note(fmt.Errorf("the Kit is done, but %w", err))
		}
	}
	for _, obj := range s.held {
		s.hold(obj)
	}
	for _, obj := range s.kept {
		if at := placeOf(obj); s.uids[at] == "" {
			if live := s.live(obj); live != nil {
				s.uids[at] = live.GetUID()
			}
		}
	}
	for _, act := range s.meanwhile {
		if err := act(); err != nil {
			return s.note(err)
		}
	}
	return s.note(nil)
}

// hold lets an object go only after a second pass has met it terminating.
func (s *story) hold(obj *rig.Object) {
	live, at := s.live(obj), placeOf(obj)
	if live == nil {
		return
	}
	finalizers := "null"
	if terminating(live) {
		if s.waited[at]++; s.waited[at] < 2 {
			return
		}
	} else if finalizers = `["` + rig.HoldFinalizer + `"]`; len(live.GetFinalizers()) > 0 {
		return
	}
	_, err := s.resource(obj).Patch(s.T.Context(), obj.GetName(), types.MergePatchType,
		[]byte(`{"metadata":{"finalizers":`+finalizers+`}}`), metav1.PatchOptions{})
	rig.Must(s.T, err)
}

func (s *story) converged(context.Context) error {
	if !s.done {
		return errors.New("the Kit is not done")
	}
	if s.now.name == "" && s.live(s.parent) != nil {
		return errors.New("the parent is still there")
	}
	s.done = false
	return nil
}

// settled says how the cluster differs from the current chapter.
func (s *story) settled() error {
	for _, obj := range slices.Concat(s.order...) {
		at, live := placeOf(obj), s.live(obj)
		switch want := pick(s.now.desired, at); {
		case want != nil && want.GetKind() == "Job": // its TTL removes it; the chapter's check counts its runs
		case want != nil && (live == nil || terminating(live) || live.GetLabels()[managedByLabel] != s.NS):
			return fmt.Errorf("%v is not there as a member", at)
		case want != nil:
			if err := sameContent(want, live); err != nil {
				return err
			}
		case s.uids[at] != "" && (live == nil || terminating(live) || live.GetUID() != s.uids[at]):
			return fmt.Errorf("the kept %v was deleted", at)
		case live == nil:
		case pick(s.kept, at) != nil && live.GetLabels()[partOfLabel] == "":
		case s.mayStay != nil && s.mayStay(live):
		default:
			return fmt.Errorf("%v has leaked", at)
		}
	}
	for _, obj := range s.bystanders {
		if live := s.live(obj); live == nil || live.GetResourceVersion() != obj.GetResourceVersion() {
			return fmt.Errorf("the bystander %v was changed or deleted", placeOf(obj))
		}
	}
	if s.now.check != nil {
		return s.now.check()
	}
	return nil
}
