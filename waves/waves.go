// Package waves puts objects in order and steps through them: forwards to
// apply, with each wave waiting for the one before to be ready, and backwards
// to delete, with each step waiting for the one after to be gone. It sends no
// request itself; the functions that you pass in do.
//
// Objects are ordered by stage, then by wave, then by kind: Namespaces and CRDs;
// config and RBAC; workloads; webhook configurations and APIServices; custom
// resources. A binding follows its role, and a token Secret its ServiceAccount.
// Within a wave, [DependsOnAnnotation] adds edges of its own. Metadata shows all that
// deletion needs, so a live object can be ordered without its manifest.
//
// Call [Sort] and then [Plan.Apply], with your own way to write an object.
//
// The usual mistake is to put an object in an earlier wave than something that it
// needs in order to become ready. That waits for ever: use one wave for both.
package waves

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Annotations that place an object.
const (
	// WaveAnnotation is a whole number; lower goes first. Without it,
	// argocd.argoproj.io/sync-wave counts, and without that the wave is 0.
	WaveAnnotation = "reconcilekit.io/wave"
	// StageAnnotation is one of Options.Stages. An object without it goes before all stages.
	StageAnnotation = "reconcilekit.io/stage"
	// DependsOnAnnotation lists objects that must be ready first and are deleted
	// after, as group/Kind/name or group/namespaces/namespace/Kind/name, with commas.
	DependsOnAnnotation = "config.kubernetes.io/depends-on"
	// WaitAnnotation set to "false" lets the order go on without this object being ready.
	WaitAnnotation = "reconcilekit.io/wait"
)

// Options describe an order. The zero value orders by annotation and waits without end.
type Options struct {
	// Stages are the stage names, first to last.
	Stages []string
	// Wave gives an object's wave, in place of its annotations.
	Wave func(client.Object) (int, error)
	// NoWait goes on without readiness. A custom resource still waits for its CRD.
	NoWait bool
	// StuckTimeout lets deletion go on to lower steps once an object has been
	// terminating for this long. The object is still reported, and keeps its
	// finalizers. 0 waits for ever.
	StuckTimeout time.Duration
}

// Step is a group of objects that can be applied, or deleted, at once.
type Step struct {
	// Wave is a name such as "wave 2" or "stage db". The steps of a wave share it.
	Wave    string
	Objects []client.Object
}

// Plan is an order. [Sort] makes it, and it does not change.
type Plan struct {
	steps  []step
	scheme *runtime.Scheme
}

// Steps returns a copy of the steps, first to last.
func (p Plan) Steps() []Step {
	steps := make([]Step, len(p.steps))
	for i, s := range p.steps {
		steps[i] = Step{Wave: s.wave, Objects: objects(s.nodes)}
	}
	return steps
}

// Sort orders desired objects. The result does not depend on their order in
// objs. A nil scheme means client-go's.
//
// It refuses a malformed wave, an unknown stage, a duplicate, a cycle, a
// dependency that is missing or in a later wave, and a Helm or Argo CD hook that
// is meant only for deletion, rollback or tests.
func Sort(scheme *runtime.Scheme, objs []client.Object, opts Options) (Plan, error) {
	return sorter{scheme: scheme, opts: opts, strict: true}.sort(objs)
}

// SortLive orders objects read from a cluster, which may be what is left of
// several rollouts. It passes over dependencies that cannot hold, and puts an
// unknown stage last. An aggregated ClusterRole follows the roles that feed it, if it
// is given whole. A malformed wave is still an error.
func SortLive(scheme *runtime.Scheme, objs []client.Object, opts Options) (Plan, error) {
	return sorter{scheme: scheme, opts: opts}.sort(objs)
}

type step struct {
	wave  string
	nodes []*node
}

func objects(nodes []*node) []client.Object {
	objs := make([]client.Object, len(nodes))
	for i, n := range nodes {
		objs[i] = n.obj
	}
	return objs
}

// node is an object with its place.
type node struct {
	ref report.Ref
	obj client.Object
	// wave can only move earlier, for a Namespace or CRD that is needed earlier.
	wave  wave
	place place
	// dependsOn is the annotation's text.
	dependsOn string
	// deps are from dependsOn. needs are implied: the Namespace, the CRDs, and an account or role.
	deps, needs   []*node
	hasDependents bool
	noWait        bool
	state         visit
}

// wave is a stage's index, -1 for none, and a wave's number.
type wave struct{ stage, number int }

// place is the position within a wave: the step for the kind, then the depth of dependencies.
type place struct{ kind, depth int }
