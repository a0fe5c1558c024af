package waves

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// The steps within a wave.
const (
	stepFoundation = iota
	stepConfig
	stepWorkload
	stepExtension
	stepCustom
)

func stepOf(gk schema.GroupKind) int {
	switch {
	case gk == object.Namespace || gk == object.CRD:
		return stepFoundation
	case gk == object.APIService || gk.Group == "admissionregistration.k8s.io":
		return stepExtension
	case !object.IsBuiltIn(gk.Group):
		return stepCustom
	case object.IsWorkload(gk) || gk == object.Pod || gk.Group == "autoscaling" || gk.Kind == "Ingress":
		return stepWorkload
	}
	return stepConfig
}

func (w wave) compare(o wave) int {
	return cmp.Or(cmp.Compare(w.stage, o.stage), cmp.Compare(w.number, o.number))
}

func (p place) compare(o place) int {
	return cmp.Or(cmp.Compare(p.kind, o.kind), cmp.Compare(p.depth, o.depth))
}

type sorter struct {
	scheme *runtime.Scheme
	opts   Options
	// strict makes a bad annotation an error. It is for desired objects, whose author can fix them.
	strict bool
}

func (s sorter) sort(objs []client.Object) (Plan, error) {
	store, err := s.read(objs)
	if err != nil {
		return Plan{}, err
	}
	nodes := make([]*node, len(store))
	for i := range store {
		nodes[i] = &store[i]
	}
	// Sorting by identity first makes errors and broken cycles deterministic too.
	slices.SortFunc(nodes, func(a, b *node) int { return a.ref.Compare(b.ref) })
	pullForward(nodes)
	if !s.strict {
		linkAggregates(nodes)
	}
	if err := s.link(nodes); err != nil {
		return Plan{}, err
	}
	linkNeeds(nodes)
	for _, n := range nodes {
		if err := s.place(n, nil); err != nil {
			return Plan{}, err
		}
	}
	return Plan{s.steps(nodes), s.scheme}, nil
}

// steps groups the nodes that have the same position.
func (s sorter) steps(nodes []*node) []step {
	type position struct {
		wave  wave
		place place
	}
	sizes := map[position]int{}
	for _, n := range nodes {
		sizes[position{n.wave, n.place}]++
	}
	var steps []step
	index := make(map[position]int, len(sizes))
	for i, at := range slices.SortedFunc(maps.Keys(sizes), func(a, b position) int {
		return cmp.Or(a.wave.compare(b.wave), a.place.compare(b.place))
	}) {
		index[at] = i
		steps = append(steps, step{s.name(at.wave), make([]*node, 0, sizes[at])})
	}
	for _, n := range nodes {
		step := &steps[index[position{n.wave, n.place}]]
		step.nodes = append(step.nodes, n)
	}
	return steps
}

// read takes all that is needed from each object, so that no later step goes back to it.
func (s sorter) read(objs []client.Object) ([]node, error) {
	for i, stage := range s.opts.Stages {
		if stage == "" || slices.Contains(s.opts.Stages[:i], stage) {
			return nil, fail.Permanent(report.Ref{Kind: "stage", Name: stage}, "a stage needs a name of its own")
		}
	}
	nodes := make([]node, len(objs))
	var failures report.Entries
	for i, obj := range objs {
		ref, _, err := object.Identify(obj, s.scheme)
		if err != nil {
			return nil, err
		}
		n := &nodes[i]
		*n = node{
			ref:       ref,
			obj:       obj,
			place:     place{kind: stepOf(object.GroupKind(ref))},
			dependsOn: object.Annotation(obj, DependsOnAnnotation),
		}
		if object.IsBinding(ref) {
			n.place.depth = 1 // after all roles, as metadata does not show which one it names
		}
		n.wave, err = s.waveOf(obj)
		if s.strict && err == nil {
			var wait bool
			wait, err = object.Flag(obj, WaitAnnotation, true)
			n.noWait = s.opts.NoWait || !wait
			err = errors.Join(err, checkHooks(obj))
		}
		if err != nil {
			failures = append(failures, fail.Entry(ref, fail.Permanent(ref, "%w", err)))
		}
	}
	slices.SortFunc(failures, func(a, b report.Entry) int { return a.Ref.Compare(b.Ref) })
	return nodes, failures.Err()
}

// pullForward moves each Namespace and CRD to the wave of its earliest user.
func pullForward(nodes []*node) {
	namespaces := map[string]*node{}
	crds := map[schema.GroupKind][]*node{}
	for _, n := range nodes {
		switch object.GroupKind(n.ref) {
		case object.Namespace:
			namespaces[n.ref.Name] = n
		case object.CRD:
			gk, _ := object.Defines(n.obj)
			if gk.Kind == "" {
				// Metadata shows only the CRD's group, so treat every kind in that group as its user.
				_, gk.Group, _ = strings.Cut(n.ref.Name, ".")
			}
			crds[gk] = append(crds[gk], n)
		}
	}
	for _, n := range nodes {
		if n.place.kind == stepCustom {
			n.needs = slices.Concat(crds[object.GroupKind(n.ref)], crds[schema.GroupKind{Group: n.ref.Group}])
		}
		if ns := namespaces[n.ref.Namespace]; ns != nil {
			n.needs = append(n.needs, ns)
		}
		for _, needed := range n.needs {
			if n.wave.compare(needed.wave) < 0 {
				needed.wave = n.wave
			}
		}
	}
}

// link resolves depends-on among nodes, which are sorted by identity.
func (s sorter) link(nodes []*node) error {
	for i, n := range nodes {
		if s.strict && i > 0 && nodes[i-1].ref == n.ref {
			return fail.Permanent(n.ref, "it is in the list twice")
		}
		targets, err := parseDependsOn(n.dependsOn)
		if err != nil && s.strict {
			return fail.Permanent(n.ref, "%w", err)
		}
		for _, target := range targets {
			j, found := search(nodes, target)
			switch {
			case found && nodes[j].wave.compare(n.wave) <= 0:
				n.deps, nodes[j].hasDependents = append(n.deps, nodes[j]), true
			case !s.strict:
			case found:
				return fail.Permanent(n.ref, "it is needed in %s, but depends on %s in the later %s (%s)",
					s.name(n.wave), target, s.name(nodes[j].wave), DependsOnAnnotation)
			case target.Namespace == "":
				return fail.Permanent(n.ref, "it depends on %s, which is not among the objects; "+
					"in %s, a namespaced one is group/namespaces/namespace/Kind/name", target, DependsOnAnnotation)
			default:
				return fail.Permanent(n.ref, "it depends on %s, which is not among the objects (%s)", target, DependsOnAnnotation)
			}
		}
	}
	return nil
}

func search(nodes []*node, ref report.Ref) (int, bool) {
	return slices.BinarySearchFunc(nodes, ref, func(n *node, r report.Ref) int { return n.ref.Compare(r) })
}

// linkNeeds puts each object after the account or role that it needs, unless depends-on says the opposite.
func linkNeeds(nodes []*node) {
	for _, n := range nodes {
		needed, ok := object.Needs(n.ref, n.obj)
		if !ok {
			continue
		}
		if i, found := search(nodes, needed); found && nodes[i].wave == n.wave && !nodes[i].follows(n, map[*node]bool{}) {
			n.needs = append(n.needs, nodes[i])
		}
	}
}

// follows reports whether a path of edges leads from n to other.
func (n *node) follows(other *node, seen map[*node]bool) bool {
	if n == other || seen[n] {
		return n == other
	}
	seen[n] = true
	return slices.ContainsFunc(slices.Concat(n.deps, n.needs), func(before *node) bool { return before.follows(other, seen) })
}

type visit uint8

const (
	unvisited visit = iota
	visiting
	visited
)

// place puts n after all that it depends on in its wave. It moves no further than
// it must, so that the order of kinds still holds for everything else.
func (s sorter) place(n *node, path []*node) error {
	if n.state == visiting && s.strict {
		var names []string
		for _, member := range path[slices.Index(path, n):] {
			names = append(names, member.ref.String())
		}
		return fail.Permanent(n.ref, "dependency cycle: %s -> %s (%s)", strings.Join(names, " -> "), n.ref, DependsOnAnnotation)
	}
	if n.state != unvisited {
		return nil
	}
	n.state = visiting
	for _, edges := range [...][]*node{n.deps, n.needs} {
		for _, before := range edges {
			if before.wave != n.wave {
				continue
			}
			if err := s.place(before, append(path, n)); err != nil {
				return err
			}
			if before.state == visited && before.place.compare(n.place) >= 0 {
				n.place = place{before.place.kind, before.place.depth + 1}
			}
		}
	}
	n.state = visited
	return nil
}
