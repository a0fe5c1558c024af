package memory_test

import (
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/memory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestOnlyParentsWhoseDeletionGoesUnheardMakeRoom(t *testing.T) {
	m := memory.New(nil, &watch.Pool{})
	open := func(id string, heard bool) *cache.Set { return m.Open(id, report.Ref{Name: id}, "uid", heard) }
	heard, busy, idle := open("heard", true), open("busy", false), open("idle", false)
	for i := range 2 * perparent.MaxUnheard {
		open(strconv.Itoa(i), false)
		open("busy", false)
	}
	if !m.Sets.Holds(heard) || !m.Sets.Holds(busy) || m.Sets.Holds(idle) {
		t.Errorf("kept: heard %v, busy %v, idle %v", m.Sets.Holds(heard), m.Sets.Holds(busy), m.Sets.Holds(idle))
	}
	if got, want := m.Sets.Len(), perparent.MaxUnheard+1; got != want {
		t.Errorf("%d sets are cached, want %d", got, want)
	}
}

func TestALateDeletionLeavesTheSuccessorsCache(t *testing.T) {
	for uid, kept := range map[types.UID]bool{"old": true, "new": false} {
		m := memory.New(nil, &watch.Pool{})
		m.Open("set", report.Ref{}, "old", true)
		successor := m.Open("set", report.Ref{}, "new", true)
		m.Forget("set", uid)
		if m.Sets.Holds(successor) != kept {
			t.Errorf("once the %s parent is gone, the new one's cache is kept: %v", uid, !kept)
		}
	}
}

func TestParentsThatWereForgottenOrAreHeardOfNowEvictNothing(t *testing.T) {
	m := memory.New(nil, &watch.Pool{})
	idle := m.Open("idle", report.Ref{}, "uid", false)
	for i := range 2 * perparent.MaxUnheard {
		m.Open(strconv.Itoa(i), report.Ref{}, "uid", false)
		m.Forget(strconv.Itoa(i), "uid")
	}
	if !m.Sets.Holds(idle) {
		t.Fatal("parents that are gone have pushed out one that is there")
	}
	m.Open("idle", report.Ref{}, "uid", true)
	for i := range 2 * perparent.MaxUnheard {
		m.Open(strconv.Itoa(i), report.Ref{}, "uid", false)
	}
	if !m.Sets.Holds(idle) {
		t.Fatal("a parent whose deletion is now heard of was pushed out")
	}
}
