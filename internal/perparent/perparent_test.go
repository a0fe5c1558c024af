package perparent

import (
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func uid(i int) types.UID { return types.UID(strconv.Itoa(i)) }

func TestOnlyParentsWhoseDeletionIsNotHeardOfAreBounded(t *testing.T) {
	for heard, want := range map[bool]int{true: 2000, false: MaxUnheard} {
		m := New[int]()
		for i := range 2000 {
			m.Put(uid(i), i, heard)
		}
		_, hasFirst := m.Get(uid(0))
		if last, _ := m.Get(uid(1999)); m.Len() != want || hasFirst != heard || last != 1999 {
			t.Errorf("heard %t: got %d parents, want %d; has the first: %t; the last is %d", heard, m.Len(), want, hasFirst, last)
		}
	}
}

func TestAParentThatIsInUseOrHeardOfOutlastsTheOthers(t *testing.T) {
	m := New[int]()
	m.Put("heard", 1, true)
	m.Put("used", 2, false)
	for i := range 2000 {
		m.Put(uid(i), i, false)
		m.Get("used")
	}
	for parent, want := range map[types.UID]int{"heard": 1, "used": 2} {
		if got, _ := m.Get(parent); got != want {
			t.Errorf("%s: got %d, want %d", parent, got, want)
		}
	}
}

func TestAParentHasOneValueUntilItIsForgotten(t *testing.T) {
	for _, heard := range []bool{true, false} {
		m := New[string]()
		m.Put("a", "old", !heard)
		m.Put("a", "new", heard)
		if got, _ := m.Get("a"); got != "new" || m.Len() != 1 {
			t.Errorf("heard %t: got %q among %d values", heard, got, m.Len())
		}
		m.Forget("a")
		if got, found := m.Get("a"); found || got != "" {
			t.Errorf("heard %t: %q is left", heard, got)
		}
	}
}
