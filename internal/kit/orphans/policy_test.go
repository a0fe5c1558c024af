package orphans

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestThePolicyIsKnownOnceTheWatchHasShownTheDeletion(t *testing.T) {
	deleted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "1", DeletionTimestamp: &metav1.Time{}}}
	orphaning := deleted.DeepCopy()
	orphaning.Finalizers = []string{metav1.FinalizerOrphanDependents}
	for name, c := range map[string]struct {
		unwatched, overdue bool
		events             []*corev1.ConfigMap
		news               int
		orphan, known      bool
	}{
		"no watch":                    {unwatched: true, known: true},
		"no event yet":                {events: []*corev1.ConfigMap{{}}},
		"no event for long":           {overdue: true, known: true},
		"deleted":                     {events: []*corev1.ConfigMap{deleted, deleted}, news: 1, known: true},
		"the finalizer came and went": {events: []*corev1.ConfigMap{deleted, orphaning, deleted}, news: 2, orphan: true, known: true},
	} {
		o, news := New(), 0
		o.Set(object.ConfigMap, !c.unwatched)
		if c.overdue {
			o.awaited["1"] = time.Now().Add(-2 * eventGrace)
		}
		for _, event := range c.events {
			if o.Saw(event) {
				news++
			}
		}
		orphan, known := o.Policy(report.Ref{Kind: "ConfigMap"}, deleted)
		if orphan != c.orphan || known != c.known || news != c.news || o.Seen(deleted) != c.orphan || o.Running() == c.unwatched {
			t.Errorf("%s: got orphan %t and known %t, after %d events that were news", name, orphan, known, news)
		}
	}
}
