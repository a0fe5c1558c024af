package direct

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lockable is a client whose RESTMapper and own calls can be held up, whatever their context.
type lockable struct {
	client.Client
	mapper      lockableMapper
	lock        chan struct{}
	whenCreated func(client.Object)
}

type lockableMapper struct {
	meta.RESTMapper
	lock chan struct{}
}

func newLockable() *lockable {
	return &lockable{mapper: lockableMapper{lock: make(chan struct{}, 1)}, lock: make(chan struct{}, 1),
		whenCreated: func(obj client.Object) { obj.SetUID("created") }}
}

func pass(lock chan struct{}) {
	lock <- struct{}{}
	<-lock
}

func (m lockableMapper) RESTMapping(schema.GroupKind, ...string) (*meta.RESTMapping, error) {
	pass(m.lock)
	return &meta.RESTMapping{}, nil
}

func (c *lockable) RESTMapper() meta.RESTMapper { return c.mapper }

func (c *lockable) Scheme() *runtime.Scheme { return scheme.Scheme }

func (c *lockable) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	pass(c.lock)
	c.whenCreated(obj)
	return nil
}

func wantCreate(t *testing.T, c client.Client, obj client.Object, want error, after time.Duration) {
	t.Helper()
	began := time.Now()
	if err := c.Create(t.Context(), obj); !errors.Is(err, want) || time.Since(began) != after || (obj.GetUID() != "") != (want == nil) {
		t.Errorf("got %v and the UID %q after %v, want %v after %v", err, obj.GetUID(), time.Since(began), want, after)
	}
}

func TestAStuckMapperIsWaitedForOnceAndHoldsUpNoKindInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newLockable()
		c := Join(inner, inner, "test")
		wantCreate(t, c, &corev1.ConfigMap{}, nil, 0)

		inner.mapper.lock <- struct{}{}
		wantCreate(t, c, &corev1.Secret{}, context.DeadlineExceeded, 71*time.Second)
		wantCreate(t, c, &corev1.Service{}, errAbandoned, 0)
		wantCreate(t, c, &corev1.ConfigMap{}, nil, 0)

		<-inner.mapper.lock
		synctest.Wait()
		wantCreate(t, c, &corev1.Secret{}, nil, 0)
	})
}

func TestAClientThatSomebodyElseHasLockedIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newLockable()
		c := Join(inner, inner, "test")
		wantCreate(t, c, &corev1.ConfigMap{}, nil, 0)

		inner.lock <- struct{}{}
		inner.mapper.lock <- struct{}{}
		abandoned := &corev1.ConfigMap{}
		wantCreate(t, c, abandoned, errAbandoned, 72*time.Second)
		wantCreate(t, c, &corev1.ConfigMap{}, errAbandoned, 0)

		<-inner.lock
		<-inner.mapper.lock
		synctest.Wait()
		if abandoned.UID != "" {
			t.Error("the call wrote to its object after it was left behind")
		}
		wantCreate(t, c, &corev1.ConfigMap{}, nil, 0)
	})
}

func TestAnObjectThatCannotBeCopiedIsStillSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newLockable()
		c := Join(inner, inner, "test")
		wantCreate(t, c, &struct{ corev1.ConfigMap }{}, nil, 0)
		wantCreate(t, c, &unstructured.Unstructured{Object: map[string]any{"size": 1}}, nil, 0)
	})
}

func TestAPanicInTheClientReachesTheCaller(t *testing.T) {
	inner := newLockable()
	inner.whenCreated = func(client.Object) { panic("in a wrapper") }
	defer func() {
		if got := recover(); got != "in a wrapper" {
			t.Errorf("recovered %v", got)
		}
	}()
	_ = Join(inner, inner, "test").Create(t.Context(), &corev1.ConfigMap{})
}
