package clustertest_test

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

func TestInterceptDecidesWhatBothSidesSee(t *testing.T) {
	t.Parallel()
	boom := errors.New("boom")
	forbidden := apierrors.NewForbidden(corev1.Resource("configmaps"), "a", boom)
	isNil := func(err error) bool { return err == nil }
	isBoom := func(err error) bool { return errors.Is(err, boom) }
	for name, tc := range map[string]struct {
		sends  int
		result error
		is     func(error) bool
		stored bool
	}{
		"pass":              {1, nil, isNil, true},
		"pass without send": {0, nil, isNil, true},
		"send twice":        {2, nil, isNil, true},
		"fail":              {0, boom, isBoom, false},
		"lose the reply":    {1, boom, isBoom, true},
		"forbid":            {0, fmt.Errorf("wrapped: %w", forbidden), apierrors.IsForbidden, false},
		"503 after send":    {1, apierrors.NewServiceUnavailable("down"), apierrors.IsServiceUnavailable, true},
	} {
		t.Run(name, func(t *testing.T) {
			var sent clustertest.Recorder
			c := newClient(t, clustertest.Intercept(sent.Wrap(cluster.Config()), func(_ clustertest.Request, send func() error) error {
				for range tc.sends {
					must(t, send())
				}
				return tc.result
			}))
			cm := configMap(cluster.Namespace(t), "a")
			if err := c.Create(t.Context(), cm); !tc.is(err) {
				t.Errorf("the client got %v", err)
			}
			if stored := exists(t, cm); stored != tc.stored || len(sent.Requests()) > 1 {
				t.Errorf("stored is %t after %v, want %t", stored, sent.Requests(), tc.stored)
			}
		})
	}
}

func TestInterceptedErrorsAreNotRetried(t *testing.T) {
	t.Parallel()
	for _, injected := range []error{
		io.EOF,
		syscall.ECONNRESET,
		errors.New("http2: client connection lost"),
		apierrors.NewTooManyRequests("slow down", 1),
	} {
		calls := 0
		c := newClient(t, clustertest.Intercept(cluster.Config(), func(clustertest.Request, func() error) error {
			calls++
			return injected
		}))
		if err := c.Get(t.Context(), client.ObjectKey{Name: "default"}, &corev1.Namespace{}); err == nil || calls != 1 {
			t.Errorf("%v: got %v after %d tries, want an error after one", injected, err, calls)
		}
	}
}

func TestInterceptRacesAWrite(t *testing.T) {
	t.Parallel()
	cm := configMap(cluster.Namespace(t), "a")
	must(t, cluster.Client().Create(t.Context(), cm))
	c := newClient(t, clustertest.Intercept(cluster.Config(), func(_ clustertest.Request, send func() error) error {
		rival := cm.DeepCopy()
		rival.Data = map[string]string{"rival": "first"}
		must(t, cluster.Client().Update(t.Context(), rival))
		return send()
	}))
	if err := c.Update(t.Context(), cm); !apierrors.IsConflict(err) {
		t.Errorf("got %v, want a conflict", err)
	}
}
