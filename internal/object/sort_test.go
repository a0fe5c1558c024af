package object_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestSortByRefAgreesWithAPlainStableSort(t *testing.T) {
	type item struct {
		ref   report.Ref
		index int
	}
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 500 {
		items := make([]item, random.IntN(60))
		prefix := pick("", "web-")
		for i := range items {
			// Names differ before and after the eighth byte, in length alone, or not at all.
			name := prefix + pick("", "a", "b", "é", "12345678") + pick("", "\x00", "1234567") + pick("", "x", "y")
			items[i] = item{report.Ref{Group: pick("", "apps"), Kind: pick("A", "B"), Namespace: pick("", "shop"), Name: name}, i}
		}
		want := slices.Clone(items)
		slices.SortStableFunc(want, func(a, b item) int { return a.ref.Compare(b.ref) })
		object.SortByRef(items, func(it *item) report.Ref { return it.ref })
		if !slices.Equal(items, want) {
			t.Fatalf("got  %v\nwant %v", items, want)
		}
	}
}
