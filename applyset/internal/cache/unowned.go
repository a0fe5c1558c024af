package cache

import "k8s.io/apimachinery/pkg/types"

// This file has the part of an index that serves a watch on objects outside any
// set. It holds only those that somebody asks for, and that had an event since.

// UpdateUnowned notes an object's version, which is "" if it is gone.
func (x *Index) UpdateUnowned(key types.NamespacedName, version string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.objects[nameOf(key)] = &watched{version: version}
}

// ForgetUnowned drops an object that nobody asks for any more.
func (x *Index) ForgetUnowned(key types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.objects, nameOf(key))
}

// CheckUnowned fills in the state's Fresh and Exists.
func (x *Index) CheckUnowned(state *State) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	w := x.objects[nameOf(types.NamespacedName{Namespace: state.Ref.Namespace, Name: state.Ref.Name})]
	state.Exists = w == nil || w.version != ""
	if e := state.Cached; e != nil {
		noEventSince := w == nil && e.Watch == x.id
		sameVersion := w != nil && w.version == e.Version
		state.Fresh = noEventSince || sameVersion || x.ahead(e)
		if state.Fresh {
			state.Exists = e.Version != ""
		}
	}
}
