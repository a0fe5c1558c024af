// Package perparent holds a value for each parent, and stays bounded where nothing tells when a parent goes.
package perparent

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

// MaxUnheard bounds the parents that are remembered though their deletion will not be heard of.
const MaxUnheard = 1024

// Map is safe for concurrent use.
type Map[V any] struct{ heard, unheard *lru.Cache }

// New returns an empty one.
func New[V any]() Map[V] { return Map[V]{heard: lru.New(0), unheard: lru.New(MaxUnheard)} }

// Put stores a value. heard says that Forget is called when the parent goes.
// Of the others, the one that was used longest ago makes room.
func (m Map[V]) Put(parent types.UID, value V, heard bool) {
	if heard {
		m.heard.Add(parent, value)
		m.unheard.Remove(parent)
	} else {
		m.unheard.Add(parent, value)
		m.heard.Remove(parent)
	}
}

// Get returns the zero value and false if there is none.
func (m Map[V]) Get(parent types.UID) (value V, found bool) {
	stored, found := m.heard.Get(parent)
	if !found {
		stored, found = m.unheard.Get(parent)
	}
	if found {
		value = stored.(V)
	}
	return value, found
}

// Forget drops the parent's value.
func (m Map[V]) Forget(parent types.UID) {
	m.heard.Remove(parent)
	m.unheard.Remove(parent)
}

// Len counts the parents.
func (m Map[V]) Len() int { return m.heard.Len() + m.unheard.Len() }
