package clustertest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The garbage collector's requests do not pass the taps. Its deletes are told by
// an object that is gone, that nobody in the run deleted, and whose owner is gone too.

// aboutToDelete is called before the request is sent, as a survey may see its effect before its reply comes.
func (l *ledger) aboutToDelete(r Request) {
	l.noteActivity()
	for _, known := range l.objects {
		if known.at.resource == resourceOf(r) && known.at.namespace == r.Namespace && (r.Name == "" || known.at.name == r.Name) {
			known.deleted = true
		}
	}
}

func (l *ledger) deletedByStatefulSet(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.provenance(uid)
	known.deleted = true
	l.stepLog.remark(fmt.Sprintf("the StatefulSet controller deletes %s %s", known.kind, known.at.name))
}

// alive returns the objects that are not known to be gone.
func (l *ledger) alive() sets.Set[types.UID] {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := sets.New[types.UID]()
	for uid, known := range l.objects {
		if !known.gone {
			all.Insert(uid)
		}
	}
	return all
}

// vanished records that the objects are gone.
func (l *ledger) vanished(uids sets.Set[types.UID]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bury(uids)
}

// succeeded records that an object has taken the name of any earlier one.
func (l *ledger) succeeded(at place, successor types.UID) {
	uids := sets.New[types.UID]()
	for uid, known := range l.objects {
		if known.at == at && uid != successor {
			uids.Insert(uid)
		}
	}
	l.bury(uids)
}

func (l *ledger) bury(uids sets.Set[types.UID]) {
	var buried []*provenance
	for uid := range uids {
		if known := l.objects[uid]; !known.gone {
			known.gone = true
			buried = append(buried, known)
		}
	}
	var lines []string
	for _, known := range buried {
		for _, ref := range known.owners {
			if owner := l.objects[ref.UID]; !known.deleted && owner != nil && (owner.gone || owner.deleted) {
				lines = append(lines, fmt.Sprintf("the garbage collector deletes %s %s, whose owner %s %s was deleted",
					known.kind, known.at.name, ref.Kind, ref.Name))
				break
			}
		}
	}
	slices.Sort(lines)
	for _, line := range lines {
		l.stepLog.remark(line)
	}
}
