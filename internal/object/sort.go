package object

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/report"
)

// group is the objects of one kind in one namespace.
type group struct {
	// prefix is what all of their names start with.
	prefix string
	rank   int
}

// sortKey stands in for an item while it is sorted.
type sortKey struct {
	group *group
	// head is the first bytes of the name after the group's prefix.
	head  uint64
	index int
}

// SortByRef puts items in the order of report.Ref.Compare, and is stable.
//
// A plain sort follows pointers to strings all over the heap in each comparison,
// and waits for memory once those outgrow the processor's cache. This one sorts
// compact keys, and then moves each item once.
func SortByRef[T any](items []T, ref func(*T) report.Ref) {
	keys := make([]sortKey, len(items))
	groups := map[report.Ref]*group{}
	for i := range items {
		r := ref(&items[i])
		name := r.Name
		r.Name = ""
		s := groups[r]
		if s == nil {
			s = &group{prefix: name}
			groups[r] = s
		}
		for !strings.HasPrefix(name, s.prefix) {
			s.prefix = s.prefix[:len(s.prefix)-1]
		}
		keys[i] = sortKey{group: s, index: i}
	}
	for rank, r := range slices.SortedFunc(maps.Keys(groups), report.Ref.Compare) {
		groups[r].rank = rank
	}
	for i := range keys {
		var head [8]byte
		copy(head[:], ref(&items[i]).Name[len(keys[i].group.prefix):])
		keys[i].head = binary.BigEndian.Uint64(head[:])
	}
	slices.SortFunc(keys, func(a, b sortKey) int {
		switch {
		case a.group != b.group:
			return cmp.Compare(a.group.rank, b.group.rank)
		case a.head != b.head:
			return cmp.Compare(a.head, b.head)
		}
		return cmp.Or(strings.Compare(ref(&items[a.index]).Name, ref(&items[b.index]).Name), cmp.Compare(a.index, b.index))
	})
	permute(items, keys)
}

// permute moves the item at keys[i].index to i, one cycle at a time.
func permute[T any](items []T, keys []sortKey) {
	for start := range keys {
		if keys[start].index == start {
			continue
		}
		first, to := items[start], start
		for from := keys[to].index; from != start; from = keys[to].index {
			items[to], keys[to].index = items[from], to
			to = from
		}
		items[to], keys[to].index = first, to
	}
}
