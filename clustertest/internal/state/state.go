// Package state compares what two runs of a controller left on a cluster, with
// the values that differ from run to run set aside. It does no I/O.
package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Snapshot is one run's objects at one moment.
type Snapshot struct {
	// Namespace is the run's own. Its name is set aside wherever it appears.
	Namespace string
	Objects   []*unstructured.Unstructured
	// Replicas are the Pods and claims that StatefulSets made. They follow from
	// the objects and their past, so Diff leaves them out.
	Replicas []*unstructured.Unstructured
}

// All returns the objects and the replicas.
func (s Snapshot) All() []*unstructured.Unstructured { return slices.Concat(s.Objects, s.Replicas) }

// ID names an object alike in every run. A generated name ends in "*", so
// several objects can share one. A name outside the run's namespace is
// "namespace/name".
type ID struct{ Kind, Name string }

func (id ID) String() string { return id.Kind + " " + id.Name }

// Difference is one way in which a snapshot is not as wanted.
type Difference struct {
	ID
	// Field is empty if the whole object is meant.
	Field   string
	Problem string
	Shape   Shape
	// Note says that no harm is known to come of it.
	Note bool
}

// Shape says which side has the object or field.
type Shape int

// The shapes of a difference.
const (
	Changed Shape = iota
	Missing
	Extra
)

// Covers reports whether other is about the same object, and the same field or one above or below it.
func (d Difference) Covers(other Difference) bool {
	return d.ID == other.ID && (d.Field == "" || Within(other.Field, d.Field) || other.Field != "" && Within(d.Field, other.Field))
}

func (d Difference) String() string {
	if d.Field == "" {
		return fmt.Sprintf("%s %s", d.ID, d.Problem)
	}
	return fmt.Sprintf("%s: %s %s", d.ID, d.Field, d.Problem)
}

// Diff lists how got differs from want.
func (o *Oracle) Diff(want, got Snapshot) []Difference {
	wanted, found := o.view(want), o.view(got)
	ids := slices.AppendSeq(slices.Collect(maps.Keys(wanted)), maps.Keys(found))
	slices.SortFunc(ids, func(a, b ID) int { return cmp.Compare(a.String(), b.String()) })
	var all []Difference
	for _, id := range slices.Compact(ids) {
		switch w, g := len(wanted[id]), len(found[id]); {
		case g == 0:
			all = append(all, Difference{ID: id, Problem: "is missing", Shape: Missing})
		case w == 0:
			all = append(all, Difference{ID: id, Problem: "exists, and should not", Shape: Extra})
		case w != g:
			all = append(all, Difference{ID: id, Problem: fmt.Sprintf("exists %d times, want %d", g, w), Shape: shapeOf(w, g)})
		default:
			for _, p := range pair(wanted[id], found[id]) {
				all = append(all, p.differences(id)...)
			}
		}
	}
	return all
}

func shapeOf(want, got int) Shape {
	switch {
	case got < want:
		return Missing
	case got > want:
		return Extra
	}
	return Changed
}

type couple struct{ want, got fields }

// differences names a list item that only one side has, and not each value in it.
func (c couple) differences(id ID) []Difference {
	var all []Difference
	paths := differing(c.want, c.got)
	for _, path := range paths {
		d := Difference{ID: id, Field: path, Problem: contrast(id, path, c)}
		if c.want[path] == "" || c.got[path] == "" {
			d.Shape = shapeOf(len(c.want[path]), len(c.got[path]))
		}
		for up := above(path); strings.Contains(up, "[") && !(c.want.has(up) && c.got.has(up)); up = above(up) {
			d.Field, d.Problem, d.Shape = up, "is missing", Missing
			if c.got.has(up) {
				d.Problem, d.Shape = "is set, and should not be", Extra
			}
		}
		all = append(all, d)
	}
	return slices.Compact(all)
}

// pair matches objects that share an ID, each with the one most like it.
func pair(want, got []fields) []couple {
	got = slices.Clone(got)
	var couples []couple
	for _, w := range want[:min(len(want), len(got))] {
		best := 0
		for i := range got {
			if len(differing(w, got[i])) < len(differing(w, got[best])) {
				best = i
			}
		}
		couples = append(couples, couple{w, got[best]})
		got = slices.Delete(got, best, best+1)
	}
	return couples
}

func differing(a, b fields) []string {
	var paths []string
	for path, value := range a {
		if b[path] != value {
			paths = append(paths, path)
		}
	}
	for path := range b {
		if a[path] == "" {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

func contrast(id ID, path string, c couple) string {
	// An annotation may hold a copy of the whole Secret.
	secret := id.Kind == "Secret" && (Within(path, "data") || Within(path, "metadata.annotations"))
	if secret && c.got[path] != "" && c.want[path] != "" {
		return "has another value"
	}
	show := func(value string) string {
		const longest = 200
		switch {
		case value == "":
			return "unset"
		case secret:
			return "set"
		case len(value) > longest:
			return strings.ToValidUTF8(value[:longest], "") + "..."
		}
		return value
	}
	return fmt.Sprintf("is %s, want %s", show(c.got[path]), show(c.want[path]))
}
