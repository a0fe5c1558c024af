package watch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/stream"
	"github.com/reconcilekit/reconcilekit/report"
)

var (
	configMaps   = record.Pair{Kind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "shop"}
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by the test"))
)

// bench is a Pool and the server that it asks, on synctest's clock.
type bench struct {
	kube.API
	t    *testing.T
	pool *watch.Pool
	stop context.CancelFunc
	// onList may fail or delay a list.
	onList func(ctx context.Context, q kube.Query) error

	mu sync.Mutex
	// listed has the namespace of each list, or * for all.
	listed, woken []string
	streams       []*kwatch.RaceFreeFakeWatcher
}

func run(t *testing.T, test func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, onList: func(context.Context, kube.Query) error { return nil }}
		b.pool = &watch.Pool{API: b, Manager: "operator", Limits: watch.DefaultLimits, Wake: func(set string, after time.Duration) {
			b.note(&b.woken, fmt.Sprint(set, " in ", after))
		}}
		var ctx context.Context
		ctx, b.stop = context.WithCancel(t.Context())
		defer b.stop()
		b.pool.Start(ctx)
		test(t, b)
	})
}

func (b *bench) Find(_ context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
	return kube.Resource{GroupVersionKind: gvk.GroupKind().WithVersion("v1"), Namespaced: true}, nil
}

func (b *bench) List(ctx context.Context, q kube.Query, _ func(client.Object)) (string, error) {
	if q.Namespace == "" {
		b.note(&b.listed, "*")
	} else {
		b.note(&b.listed, q.Namespace)
	}
	return "1", b.onList(ctx, q)
}

func (b *bench) Watch(context.Context, kube.Query) (kwatch.Interface, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.streams = append(b.streams, kwatch.NewRaceFreeFake())
	return b.streams[len(b.streams)-1], nil
}

func (b *bench) latest() *kwatch.RaceFreeFakeWatcher {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streams[len(b.streams)-1]
}

func (b *bench) note(log *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*log = append(*log, text)
}

// want lets time pass, and compares and empties a log.
func (b *bench) want(log *[]string, after time.Duration, want string) {
	b.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.Sort(*log)
	if got := strings.Join(*log, ", "); got != want {
		b.t.Fatalf("got %q, want %q", got, want)
	}
	*log = nil
}

func (b *bench) try(set string) (*cache.Index, error) {
	return b.pool.Members(b.t.Context(), set, configMaps, "v1", false)
}

func (b *bench) join(set string) *cache.Index {
	b.t.Helper()
	index, err := b.try(set)
	if index == nil {
		b.t.Fatalf("there is no watch: %v", err)
	}
	return index
}

func member(set, name string, version int) *metav1.PartialObjectMetadata {
	marker := keys.Marker{Set: set, Self: configMaps.Ref(name), Parent: report.Ref{Kind: "App", Namespace: "shop", Name: set}}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name),
		ResourceVersion: fmt.Sprint(version), Labels: map[string]string{keys.PartOf: set},
		Annotations: map[string]string{keys.Member: marker.String()}}}
}

func TestSetsShareAWatchThatEndsWithTheLast(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		if first, second := b.join("a"), b.join("b"); first != second {
			t.Error("each set has its own index")
		}
		b.want(&b.listed, 0, "*")
		for _, set := range []string{"a", "b"} {
			if b.latest().IsStopped() {
				t.Fatalf("it ended while %s was using it", set)
			}
			b.pool.Release(set, nil, nil)
			b.want(&b.woken, 0, "")
		}
		if !b.latest().IsStopped() || b.pool.Len() > 0 {
			t.Error("it runs with no user")
		}
	})
}

func TestABurstOfEventsIsFollowedByOneMoreWakeUp(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		b.join("a")
		b.join("b")
		for version := 2; version < 6; version++ {
			b.latest().Modify(member("a", "config", version))
			b.want(&b.woken, 900*time.Millisecond, "a in 0s")
		}
		b.want(&b.woken, 100*time.Millisecond, "a in 0s")
		b.latest().Action(kwatch.Bookmark, member("a", "config", 6))
		b.want(&b.woken, time.Minute, "")
	})
}

func TestAPoolThatHasStoppedSendsNoEcho(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		b.join("a")
		b.latest().Modify(member("a", "config", 2))
		b.want(&b.woken, 0, "a in 0s")
		b.stop()
		b.want(&b.woken, 0, "a in 1s") // for the end of its watch
		b.want(&b.woken, time.Minute, "")
	})
}

func TestASilentWatchWakesItsUsersAndIsReplacedAtOnce(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		old := b.join("a")
		b.join("b")
		b.want(&b.woken, 164*time.Second, "")
		b.want(&b.woken, time.Second, "a in 1s, b in 1s")
		if b.join("a").ID() == old.ID() {
			t.Error("the old index is still in use")
		}
	})
}

func TestAWatchMustShowOurWriteInTime(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		index := b.join("a")
		index.Expect(member("a", "config", 2), false, time.Now())
		time.Sleep(9 * time.Second)
		b.latest().Add(member("a", "config", 2))
		b.want(&b.woken, 21*time.Second, "a in 0s, a in 0s")

		index.Expect(member("a", "config", 3), false, time.Now())
		b.want(&b.woken, 10*time.Second, "")
		b.want(&b.woken, 3*time.Second, "a in 1s")
		if b.pool.Len() > 0 {
			t.Error("it still runs")
		}
	})
}

func TestARefusedWatchBacksOffOnceForAllSets(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		var tries []int
		began := time.Now()
		b.onList = func(context.Context, kube.Query) error {
			tries = append(tries, int(time.Since(began).Seconds()))
			return apierrors.NewTooManyRequests("not now", 0)
		}
		for i := range 200 {
			if _, err := b.try(fmt.Sprint("set-", i)); !apierrors.IsTooManyRequests(err) {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
		if !slices.Equal(tries, []int{0, 1, 3, 7, 15, 31, 63, 123, 183}) {
			t.Errorf("it tried after %v seconds", tries)
		}
		b.want(&b.woken, 0, "")
	})
}

func TestAListThatStallsHoldsAPassForTenSeconds(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		b.onList = func(ctx context.Context, _ kube.Query) error { <-ctx.Done(); return ctx.Err() }
		began := time.Now()
		if _, err := b.try("a"); !errors.Is(err, stream.ErrStalled) || time.Since(began) != 10*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		b.want(&b.woken, 0, "a in 1s")
	})
}

func TestAForbiddenWideWatchIsNotTriedAgainWhileANarrowOneWorks(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		b.onList = func(_ context.Context, q kube.Query) error {
			if q.Namespace == "" {
				return errForbidden
			}
			return nil
		}
		b.join("a")
		b.want(&b.listed, 0, "*, shop")
		b.want(&b.woken, time.Hour, "a in 1s") // the narrow one has gone silent
		b.join("a")
		b.want(&b.listed, 0, "shop")
	})
}

func TestAPermissionForAllNamespacesIsNoticed(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		b.onList = func(context.Context, kube.Query) error { return errForbidden }
		for _, want := range []string{"*, shop", "shop"} {
			if _, err := b.try("a"); !apierrors.IsForbidden(err) {
				t.Fatalf("got %v", err)
			}
			b.want(&b.listed, 11*time.Second, want)
		}
		b.onList = func(context.Context, kube.Query) error { return nil }
		b.join("a")
		b.want(&b.listed, 0, "*")
	})
}

func TestAnUnownedObjectWakesOnlyTheSetsThatAskForIt(t *testing.T) {
	run(t, func(t *testing.T, b *bench) {
		for i := range 10 {
			if _, err := b.pool.Unowned(t.Context(), fmt.Sprint("set-", i), configMaps.Ref(fmt.Sprint("theirs-", i))); err != nil {
				t.Fatal(err)
			}
		}
		b.want(&b.listed, 0, "*, shop, shop, shop, shop")
		b.latest().Modify(member("other", "unasked", 2))
		b.latest().Delete(member("other", "theirs-7", 3))
		b.want(&b.woken, 0, "set-7 in 0s")
	})
}
