package state

import (
	"slices"
	"strings"
)

// Unapplied lists how an updated parent's objects differ from a fresh one's. others
// are the fresh states of the specs that it had before. They tell what an earlier
// spec asked for from what the update itself leaves, such as the time of a restart.
func (o *Oracle) Unapplied(fresh, updated Snapshot, others []Snapshot, parent ID) []Difference {
	c := comparison{oracle: o, parent: parent, want: o.view(fresh), got: o.view(updated), earlier: map[ID][]fields{}}
	for _, other := range others {
		for id, objs := range o.view(other) {
			c.earlier[id] = append(c.earlier[id], objs...)
		}
	}
	var all []Difference
	for _, d := range o.Diff(fresh, updated) {
		judge := c.judgeField
		if d.Field == "" {
			judge = c.judgeObject
		}
		if v := judge(d); v != meant {
			d.Note = v == doubtful
			all = append(all, d)
		}
	}
	return all
}

type verdict int

const (
	meant verdict = iota
	doubtful
	wrong
)

type comparison struct {
	oracle             *Oracle
	parent             ID
	want, got, earlier map[ID][]fields
}

func (c comparison) judgeObject(d Difference) verdict {
	if d.Shape == Extra {
		switch {
		case c.lasts(d.ID):
			return meant
		case len(c.earlier[d.ID]) == 0:
			return doubtful
		}
		return wrong
	}
	for id := range c.got {
		switch {
		case id.Kind != d.Kind:
		case id.Kind == "Job":
			return meant // it may run only once in a parent's life
		case len(c.want[id]) == 0 && len(c.earlier[id]) == 0:
			return doubtful // the name may count the generations
		}
	}
	if d.Kind == "Job" {
		return doubtful
	}
	return wrong
}

// lasts reports whether the object holds data, or records the past.
func (c comparison) lasts(id ID) bool {
	switch id.Kind {
	case ClaimKind, "Job", "ControllerRevision":
		return true
	case "ReplicaSet":
		return anyOf(c.got[id], func(f fields) bool { return f["spec.replicas"] == "0" })
	case "Secret":
		return slices.ContainsFunc(c.oracle.values[id].UnsortedList(), func(path string) bool { return Within(path, "data") })
	}
	return false
}

func (c comparison) judgeField(d Difference) verdict {
	stale := c.stale(d)
	isMark := strings.Contains(d.Field, "metadata.annotations") || strings.Contains(d.Field, "metadata.labels")
	switch {
	case d.Kind == "Job", d.Kind == ClaimKind, c.reordered(d):
		return meant
	case d.Shape == Extra && strings.Contains(d.Field, "metadata.annotations") && c.isEmpty(d):
		return meant // Go reads it as it does a missing one
	case d.Kind == "Secret" && c.oracle.Generated(d.ID, d.Field):
		return meant
	case Within(d.Field, "status") && stale && d.Shape == Changed:
		return doubtful
	case Within(d.Field, "status"), d.ID == c.parent:
		return meant // that is where a controller keeps its records
	case Within(d.Field, "spec.volumeClaimTemplates"):
		return doubtful // they are immutable, and the claims may have been changed instead
	case stale, d.Shape == Missing:
		return wrong
	case isMark:
		return meant
	case d.Shape == Changed && c.followsSpec(d):
		return wrong
	}
	return doubtful
}

// stale reports whether the field is as an earlier spec asked.
func (c comparison) stale(d Difference) bool {
	return anyOf(c.earlier[d.ID], func(earlier fields) bool {
		if d.Shape == Extra {
			return earlier.has(d.Field)
		}
		return anyOf(c.got[d.ID], func(got fields) bool { return got[d.Field] == earlier[d.Field] })
	})
}

func (c comparison) isEmpty(d Difference) bool {
	return anyOf(c.got[d.ID], func(got fields) bool { return got[d.Field] == `""` })
}

func (c comparison) followsSpec(d Difference) bool {
	return anyOf(c.earlier[d.ID], func(earlier fields) bool {
		return !anyOf(c.want[d.ID], func(want fields) bool { return want[d.Field] == earlier[d.Field] })
	})
}

// reordered reports whether the field is in a list of maps that has the right items in another order.
func (c comparison) reordered(d Difference) bool {
	for _, index := range indexPattern.FindAllStringIndex(d.Field, -1) {
		list := d.Field[:index[0]]
		if index[1] < len(d.Field) && slices.Equal(items(c.want[d.ID], list), items(c.got[d.ID], list)) {
			return true
		}
	}
	return false
}

// items prints each item of the list, and sorts them.
func items(objs []fields, list string) []string {
	var all []string
	for _, obj := range objs {
		byIndex := map[string][]string{}
		for path, value := range obj {
			if rest, ok := strings.CutPrefix(path, list+"["); ok {
				index, field, _ := strings.Cut(rest, "]")
				byIndex[index] = append(byIndex[index], field+"="+value)
			}
		}
		for _, item := range byIndex {
			slices.Sort(item)
			all = append(all, strings.Join(item, "\n"))
		}
	}
	slices.Sort(all)
	return all
}

func anyOf(objs []fields, holds func(fields) bool) bool { return slices.ContainsFunc(objs, holds) }

// IsExtraRestart reports whether the difference is a stamp that only restarts a workload's Pods.
func IsExtraRestart(d Difference) bool {
	return d.Shape == Extra && Within(d.Field, "spec.template.metadata.annotations") &&
		(strings.Contains(strings.ToLower(d.Field), "restart") || strings.Contains(d.Problem, "<time>"))
}
