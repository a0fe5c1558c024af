package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	plainLoop = "createorupdate"
	// smallLoop is the plain loop with apply.Object in place of CreateOrUpdate.
	smallLoop = "apply"
	// renderOnly reads each parent and renders it. It is the floor for the others.
	renderOnly = "render"
	drift      = "drift"
	// drifted is how many parents have a member edited while the operator is down.
	drifted     = 10
	kindsInUse  = 5
	largeMember = 1_000_000
)

var (
	fleetContenders = []string{library, smallLoop, plainLoop, renderOnly}
	fleetTitles     = map[string]string{library: "A Kit", smallLoop: "apply.Object", plainLoop: "CreateOrUpdate", renderOnly: "Render only"}

	fleetSteps = []string{first, idle, restart, drift}
	fleetKinds = []schema.GroupVersionKind{configMapKind, secretKind, deploymentKind,
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"), corev1.SchemeGroupVersion.WithKind("Service")}
)

// fleet is many small parents, each with one member of each kind.
type fleet struct {
	parents, namespaces int
	// payload, if set, makes the members so many ConfigMaps with that value instead.
	payload string
	members int
}

func (f fleet) title() string {
	if f.namespaces == 1 {
		return count(float64(f.parents)) + " parents in one namespace"
	}
	return fmt.Sprintf("%s parents in %s namespaces", count(float64(f.parents)), count(float64(f.namespaces)))
}

func (f fleet) key(who, step string) key {
	return key{part: fmt.Sprintf("fleet-%dx%d", f.namespaces, f.members), who: who, step: step, size: f.parents}
}

func (b *bench) fleets() []fleet {
	return []fleet{
		{parents: b.parents, namespaces: 1, members: kindsInUse},
		{parents: b.parents, namespaces: b.parents, members: kindsInUse},
	}
}

func (b *bench) bigFleet() fleet {
	return fleet{parents: b.parents * growth, namespaces: 1, members: kindsInUse}
}

func largeMembers() fleet { return fleet{parents: 1, namespaces: 1, members: 100} }

func (f fleet) render(parent client.Object) []client.Object {
	name := parent.GetName()
	objs := []client.Object{
		&corev1.ConfigMap{Data: map[string]string{"config": filler(name, 1000)}},
		&corev1.Secret{Data: map[string][]byte{"token": []byte(filler(name, 32))}},
		&corev1.ServiceAccount{},
		&corev1.Service{Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  map[string]string{"app": name},
			Ports:     []corev1.ServicePort{{Port: 80}},
		}},
		deployment(name),
	}
	for _, obj := range objs {
		obj.SetName(name)
	}
	if f.payload != "" {
		objs = nil
		for i := range f.members {
			objs = append(objs, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)},
				Data:       map[string]string{"config": f.payload},
			})
		}
	}
	for _, obj := range objs {
		obj.SetNamespace(parent.GetNamespace())
		obj.SetLabels(map[string]string{memberLabel: "true"})
	}
	return objs
}

func (b *bench) compareInOneNamespace(ctx context.Context) error {
	return b.compareFleet(ctx, b.fleets()[0])
}

func (b *bench) compareInManyNamespaces(ctx context.Context) error {
	return b.compareFleet(ctx, b.fleets()[1])
}

// compareFleet has the contenders take turns, so that a slow spell of the machine is shared among them.
func (b *bench) compareFleet(ctx context.Context, f fleet) error {
	for range b.runs {
		for _, who := range fleetContenders {
			if !slices.Contains(b.contenders, who) {
				continue
			}
			if err := b.runFleet(ctx, f, who); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) scaleFleet(ctx context.Context) error {
	return b.runFleet(ctx, b.bigFleet(), library)
}

// scaleMemberSize has all members share one value, so that the desired objects weigh nothing.
func (b *bench) scaleMemberSize(ctx context.Context) error {
	f := largeMembers()
	f.payload = filler("large", largeMember)
	return b.runFleet(ctx, f, library)
}

// fleetTrial is one contender on a control plane of its own.
type fleetTrial struct {
	*bench
	fleet    fleet
	who      string
	plane    *plane
	link     *link
	keys     []client.ObjectKey
	operator *fleetOperator
	// seen has the members' resourceVersions after the last step.
	seen map[types.UID]string
}

// fleetRounds is how often a trial takes the steps that follow the first apply.
const fleetRounds = 2

// runFleet rolls out once, and takes the other steps several times.
func (b *bench) runFleet(ctx context.Context, f fleet, who string) error {
	return b.onNewPlane(ctx, func(p *plane) (err error) {
		b.progress("%s, %d members each: %s", f.title(), f.members, who)
		t := &fleetTrial{bench: b, fleet: f, who: who, plane: p}
		defer func() { err = errors.Join(err, t.operator.stop()) }()
		if t.link, err = newLink(p.Config(), 0); err == nil {
			err = errors.Join(b.warmPlane(ctx, p), t.createParents(ctx))
		}
		if err == nil {
			err = t.start(ctx, first, t.members())
		}
		for range fleetRounds {
			for _, step := range []action{t.resync, t.restart, t.drift} {
				if err == nil {
					err = step(ctx)
				}
			}
		}
		return err
	})
}

// members is how many the contender makes.
func (t *fleetTrial) members() int {
	if t.who == renderOnly {
		return 0
	}
	return t.fleet.parents * t.fleet.members
}

func (t *fleetTrial) createParents(ctx context.Context) error {
	var namespace string
	for i := range t.fleet.parents {
		if i < t.fleet.namespaces {
			var err error
			if namespace, err = t.plane.newNamespace(ctx); err != nil {
				return err
			}
		}
		t.keys = append(t.keys, client.ObjectKey{Namespace: namespace, Name: fmt.Sprintf("app%05d", i)})
	}
	return each(ctx, t.keys, func(ctx context.Context, key client.ObjectKey) error {
		return t.plane.Client().Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{memberLabel: "true"}}})
	})
}

// start times a new process until each parent has had a pass that finished its work.
func (t *fleetTrial) start(ctx context.Context, step string, changes int) error {
	serverBefore, err := t.plane.serverSeconds(ctx)
	if err != nil {
		return err
	}
	before := liveHeap()
	peak := watchHeap()
	var own float64
	s, err := t.measure(ctx, t.fleet.key(t.who, step), t.link, 1, func(ctx context.Context) (err error) {
		began, err := ownSeconds()
		if err != nil {
			return err
		}
		if t.operator, err = startFleetOperator(ctx, t.who, t.fleet, t.link); err != nil {
			return err
		}
		if err := t.operator.await(ctx); err != nil {
			return err
		}
		ended, err := ownSeconds()
		own = ended - began
		return err
	}, func(ctx context.Context) error { return t.operator.settle(ctx) })
	s.resident = peak() - before
	if err != nil {
		return err
	}
	serverAfter, err := t.plane.serverSeconds(ctx)
	if err != nil {
		return err
	}
	s.ownCPU, s.serverCPU = own, serverAfter-serverBefore
	s.retained = (liveHeap() - before) / float64(t.fleet.parents*t.fleet.members)
	s.watches, s.goroutines = float64(t.link.openWatches.Load()), goroutines()
	return t.accept(ctx, step, s, changes)
}

func (t *fleetTrial) stop() error {
	err := t.operator.stop()
	t.operator = nil
	time.Sleep(quiet) // its goroutines let go of its memory
	return err
}

func (t *fleetTrial) restart(ctx context.Context) error {
	if err := t.stop(); err != nil {
		return err
	}
	return t.start(ctx, restart, 0)
}

func (t *fleetTrial) resync(ctx context.Context) error {
	s, err := t.measure(ctx, t.fleet.key(t.who, idle), t.link, 5, func(ctx context.Context) error {
		t.operator.beginRound()
		for _, key := range t.keys {
			t.operator.queue.Add(reconcile.Request{NamespacedName: key})
		}
		return t.operator.await(ctx)
	}, t.operator.settle)
	if err != nil {
		return err
	}
	return t.accept(ctx, idle, s, 0)
}

// drift is a restart after hand edits, spread over the fleet.
func (t *fleetTrial) drift(ctx context.Context) error {
	if t.fleet.parents < drifted || t.who == renderOnly {
		return nil
	}
	var edited []*corev1.ConfigMap
	for i := range drifted {
		key := t.keys[(i+1)*len(t.keys)/drifted-1]
		edited = append(edited, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
	}
	c := t.plane.Client()
	err := errors.Join(t.stop(), each(ctx, edited, func(ctx context.Context, config *corev1.ConfigMap) error {
		return c.Patch(ctx, config, client.RawPatch(types.MergePatchType, []byte(`{"data":{"config":"edited"}}`)))
	}))
	if err == nil {
		err = t.start(ctx, drift, drifted)
	}
	return errors.Join(err, each(ctx, edited, func(ctx context.Context, config *corev1.ConfigMap) error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(config), config); err != nil || config.Data["config"] != filler(config.Name, 1000) {
			return errors.Join(err, fmt.Errorf("ConfigMap %s is not repaired", config.Name))
		}
		return nil
	}))
}

// accept records a sample if all members exist, and just so many were changed.
func (t *fleetTrial) accept(ctx context.Context, step string, s sample, changes int) error {
	now, changed := map[types.UID]string{}, 0
	for _, kind := range fleetKinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		if err := t.plane.Client().List(ctx, list, client.HasLabels{memberLabel}); err != nil {
			return err
		}
		for _, obj := range list.Items {
			now[obj.UID] = obj.ResourceVersion
			if t.seen[obj.UID] != obj.ResourceVersion {
				changed++
			}
		}
	}
	err := errors.Join(expectCount("members", len(now), t.members()), expectCount("members changed", changed, changes))
	if err != nil {
		return fmt.Errorf("%s, step %s: %w", t.who, step, err)
	}
	k := t.fleet.key(t.who, step)
	t.seen, t.samples[k] = now, append(t.samples[k], s)
	return nil
}

// watchHeap samples the heap, garbage included, until the function that it returns is called for the peak.
func watchHeap() (peak func() float64) {
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		heap, most := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
		for {
			metrics.Read(heap)
			most = max(most, heap[0].Value.Uint64())
			select {
			case <-stop:
				result <- float64(most)
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	}()
	return func() float64 { close(stop); return <-result }
}
