package prune

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// wanted indexes the desired objects.
type wanted struct {
	all []child
	// placed has the objects that name a namespace. anywhere has the others, which match their name in any namespace.
	placed, anywhere sets.Set[report.Ref]
	// names has each ref without its namespace, for live objects that turn out cluster-scoped.
	names func() sets.Set[report.Ref]
}

func index(scheme *runtime.Scheme, desired []client.Object) (wanted, error) {
	all, err := identify(scheme, desired)
	w := wanted{all: all, placed: make(sets.Set[report.Ref], len(all)), anywhere: sets.New[report.Ref]()}
	for i := range all {
		if ref := all[i].ref; ref.Namespace == "" {
			w.anywhere.Insert(ref)
		} else {
			w.placed.Insert(ref)
		}
	}
	w.names = sync.OnceValue(func() sets.Set[report.Ref] {
		names := make(sets.Set[report.Ref], len(all))
		for i := range all {
			names.Insert(nameOf(all[i].ref))
		}
		return names
	})
	return w, err
}

func nameOf(ref report.Ref) report.Ref {
	ref.Namespace = ""
	return ref
}

func (w wanted) has(ref report.Ref) bool {
	return w.anywhere.Has(nameOf(ref)) || w.placed.Has(ref) || ref.Namespace == "" && w.names().Has(ref)
}

// byLiveNamespace returns, by namespace, a live object that is desired without a namespace.
func (w wanted) byLiveNamespace(live []child) map[string]report.Ref {
	found := map[string]report.Ref{}
	for i := range live {
		if ref := live[i].ref; w.anywhere.Has(nameOf(ref)) {
			found[ref.Namespace] = ref
		}
	}
	return found
}

// unwanted returns each live object that is not desired, once, and overwrites live to do so.
// It compares UIDs too, since one object can be served under two API groups.
func (w wanted) unwanted(live []child) []child {
	uids := make(sets.Set[types.UID], len(live))
	unmatched := live[:0]
	for _, c := range live {
		if w.has(c.ref) {
			uids.Insert(c.obj.GetUID())
		} else {
			unmatched = append(unmatched, c)
		}
	}
	rest := live[:0]
	for _, c := range unmatched {
		if uid := c.obj.GetUID(); uid == "" || !uids.Has(uid) {
			uids.Insert(uid)
			rest = append(rest, c)
		}
	}
	return rest
}
