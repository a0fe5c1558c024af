package cache_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	id    = "set"
	watch = cache.WatchID(1)
)

var pair = record.Pair{Kind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "shop"}

func object(name string, version int) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(version)}}
}

func entry(version int) *cache.Entry {
	return &cache.Entry{Version: fmt.Sprint(version), Watch: watch, Member: true}
}

func deleted(version int) *cache.Entry {
	e := entry(version)
	e.Deleted = true
	return e
}

// listed returns a set, and an index whose list, at version 10, brought the member "a" at version 5.
func listed() (*cache.Set, *cache.Index) {
	x := cache.NewIndex(watch, "operator")
	x.Listed(object("a", 5), id, func() *cache.Summary { return &cache.Summary{} })
	x.Advance("10")
	return new(cache.Store).Open(id, report.Ref{Kind: "App", Namespace: "shop", Name: "app"}, "uid"), x
}

func check(s *cache.Set, x *cache.Index, states ...*cache.State) cache.Checked {
	return s.Check(pair, x, true, slices.Values(states))
}

func TestWhenAFirstListTellsAllThatAPairHolds(t *testing.T) {
	for name, c := range map[string]struct {
		then  func(*cache.Index)
		known bool
	}{
		"no member is unseen":           {func(x *cache.Index) { x.Unseen(nil) }, true},
		"unseen ones were not sought":   {func(*cache.Index) {}, false},
		"one of the set's is unseen":    {func(x *cache.Index) { x.Unseen(map[string][]string{id: {"shop"}}) }, false},
		"only others' are unseen":       {func(x *cache.Index) { x.Unseen(map[string][]string{id: {"away"}, "other": {"shop"}}) }, true},
		"a member changed since":        {func(x *cache.Index) { x.Unseen(nil); x.Update(object("a", 11), id) }, true},
		"a member left the watch since": {func(x *cache.Index) { x.Unseen(nil); x.Update(object("a", 11), "") }, false},
		"another process added one":     {func(x *cache.Index) { x.Unseen(nil); x.Update(object("b", 11), id) }, false},
	} {
		s, x := listed()
		c.then(x)
		if got := check(s, x).Known; got != c.known {
			t.Errorf("%s: known is %v", name, got)
		}
	}
}

func TestASummaryIsHandedOutOnceAndOnlyWhileItHolds(t *testing.T) {
	s, x := listed()
	x.Listed(object("b", 6), id, func() *cache.Summary { return &cache.Summary{} })
	x.Unseen(nil)
	x.Update(object("b", 11), id)
	if got := check(s, x).Summaries; got["a"] == nil || got["b"] != nil {
		t.Errorf("got %v, want a summary of a alone", got)
	}
	if got := check(s, x).Summaries; len(got) > 0 {
		t.Errorf("got %v again", got)
	}
}

func TestWhenAnEntryIsFresh(t *testing.T) {
	for name, c := range map[string]struct {
		object        string
		cached        *cache.Entry
		fresh, exists bool
	}{
		"nothing is cached":                   {"a", nil, false, true},
		"the watch shows that version":        {"a", entry(5), true, true},
		"the watch shows a later one":         {"a", entry(4), false, true},
		"the watch has yet to show our write": {"b", entry(11), true, true},
		"the write came under another watch":  {"b", &cache.Entry{Version: "11", Watch: watch + 1}, false, false},
		"the watch is past it, and lacks it":  {"b", entry(9), false, false},
		"it is still missing":                 {"b", &cache.Entry{}, true, false},
	} {
		s, x := listed()
		s.Listed(pair, x)
		state := &cache.State{Ref: pair.Ref(c.object), Cached: c.cached}
		check(s, x, state)
		if state.Fresh != c.fresh || state.Exists != c.exists {
			t.Errorf("%s: fresh is %v, and exists is %v", name, state.Fresh, state.Exists)
		}
	}
}

func TestWhenAnIndexIsProofEnoughForAPrune(t *testing.T) {
	const noProof = "no proof"
	terminating, withBody, controlled := object("a", 11), object("a", 11), object("a", 11)
	terminating.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
	withBody.Annotations = map[string]string{body.LastApplied: "{}"}
	controlled.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(object("other", 1), pair.Kind.WithVersion("v1"))}
	shows := func(obj *metav1.PartialObjectMetadata, set string) func(*cache.Set, *cache.Index) {
		return func(_ *cache.Set, x *cache.Index) { x.Update(obj, set) }
	}
	for name, c := range map[string]struct {
		// cached is the entry of the undesired member "a", and written that of a desired one.
		cached, written *cache.Entry
		then            func(*cache.Set, *cache.Index)
		want            string
	}{
		"it is up to date":                {cached: entry(5), written: entry(10), want: "a"},
		"it lacks a write to another":     {cached: entry(5), written: entry(11), want: noProof},
		"it lacks a write to this one":    {cached: entry(11), want: noProof},
		"a create may have landed":        {cached: &cache.Entry{Member: true}, want: noProof},
		"it lacks our delete":             {cached: deleted(5), want: noProof},
		"it shows our delete under way":   {cached: deleted(5), then: shows(terminating, id), want: "a"},
		"it shows our delete done":        {cached: deleted(5), then: shows(object("a", 11), ""), want: ""},
		"it lost one that we left alone":  {cached: entry(5), then: shows(object("a", 11), ""), want: noProof},
		"it did not keep the metadata":    {then: shows(withBody, id), want: noProof},
		"another controller has claimed":  {then: shows(controlled, id), want: noProof},
		"it still shows one that is gone": {then: func(s *cache.Set, x *cache.Index) { s.Gone(pair.Ref("a"), x, "5") }, want: ""},
		"the set knows another watch":     {then: func(s *cache.Set, _ *cache.Index) { s.Listed(pair, nil) }, want: noProof},
	} {
		s, x := listed()
		s.Listed(pair, x)
		if c.then != nil {
			c.then(s, x)
		}
		cached, written := map[report.Ref]*cache.Entry{}, []*cache.Entry{}
		if c.cached != nil {
			cached[pair.Ref("a")] = c.cached
		}
		if c.written != nil {
			written = append(written, c.written)
		}
		members, ok := s.Watched(pair, x, cached, written, func(report.Ref) bool { return false })
		var names []string
		for _, m := range members {
			names = append(names, m.Name)
		}
		if !ok {
			names = append(names, noProof)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnIndexIsBehindFromTheOldestWriteThatItOwes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, x := listed()
		wantBehind := func(want time.Duration) {
			t.Helper()
			time.Sleep(time.Second)
			if got := x.Behind(time.Now()); got != want {
				t.Fatalf("it is %v behind, want %v", got, want)
			}
		}
		wantBehind(0)
		x.Expect(object("b", 11), false, time.Now())
		wantBehind(time.Second)
		x.Expect(object("c", 12), false, time.Now())
		wantBehind(2 * time.Second)
		x.Advance("12")
		wantBehind(0)

		// A delete has no version of its own, so only an event for the object shows it.
		x.Expect(object("a", 5), true, time.Now())
		x.Advance("20")
		wantBehind(time.Second)
		x.Update(object("a", 21), "")
		wantBehind(0)
	})
}

func TestAMemberThatMovesConcernsBothSets(t *testing.T) {
	_, x := listed()
	if affected, _ := x.Update(object("a", 11), "other"); !slices.Equal(affected, []string{id, "other"}) {
		t.Errorf("it concerns %q", affected)
	}
}
