package reconcilekit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// maxEvents bounds the Events of one call, so that a first install is not a flood.
	maxEvents = 20
	// maxNote is the server's limit on an Event's text.
	maxNote = 1024
)

// observer reports results as Events and metrics. Both are optional.
type observer struct {
	name, set string
	recorder  events.EventRecorder
	changes   *prometheus.CounterVec
	calls     *prometheus.HistogramVec
	throttled *prometheus.CounterVec
}

func newObserver(c cluster.Cluster, name string, config Config) (*observer, error) {
	o := &observer{name: name, set: config.Set}
	if config.Events {
		o.recorder = c.GetEventRecorder("reconcilekit.io/" + name)
	}
	if config.Metrics == nil {
		return o, nil
	}
	// No label holds a parent or a message, so the series are few.
	var errChanges, errCalls, errThrottled error
	o.changes, errChanges = register(config.Metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_changes_total", Help: "Objects that were created, configured, recreated, deleted, kept or failed.",
	}, []string{"name", "set", "action"}))
	o.calls, errCalls = register(config.Metrics, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "reconcilekit_call_duration_seconds", Help: "Calls of Sync and Teardown, by the reason of their condition.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"name", "set", "operation", "reason"}))
	o.throttled, errThrottled = register(config.Metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_throttled_total", Help: "Writes that were put off, as the field does not stay as desired.",
	}, []string{"name", "set", "kind", "field", "manager"}))
	return o, errors.Join(errChanges, errCalls, errThrottled)
}

// register lets several Kits share a registry.
func register[C prometheus.Collector](registry prometheus.Registerer, c C) (C, error) {
	err := registry.Register(c)
	var taken prometheus.AlreadyRegisteredError
	if errors.As(err, &taken) {
		if existing, ok := taken.ExistingCollector.(C); ok {
			return existing, nil
		}
	}
	return c, err
}

// start returns the function to call with the result.
func (o *observer) start(op operation, parent client.Object) func(Result) {
	began := time.Now()
	return func(res Result) {
		if op == previewing {
			return
		}
		if o.calls != nil {
			reason, _ := res.summary()
			o.calls.WithLabelValues(o.name, o.set, string(op), reason).Observe(time.Since(began).Seconds())
			for _, e := range res.Entries {
				if e.Action.Changed() || e.Action == report.Failed {
					o.changes.WithLabelValues(o.name, o.set, string(e.Action)).Inc()
				}
				if e.Fight != nil {
					o.throttled.WithLabelValues(o.name, o.set, e.Ref.Kind, e.Fight.Field, e.Fight.Manager).Inc()
				}
			}
		}
		if o.recorder != nil && !object.IsNil(parent) {
			o.record(parent, res)
		}
	}
}

func (o *observer) record(parent client.Object, res Result) {
	emit := func(related runtime.Object, severity, reason, note string) {
		o.recorder.Eventf(parent, related, severity, reason, string(res.op), "%s", object.Clip(note, maxNote))
	}
	count := 0
	for _, e := range res.Entries {
		severity := corev1.EventTypeNormal
		if e.Action == report.Throttled {
			severity = corev1.EventTypeWarning
		} else if !e.Action.Changed() {
			continue
		}
		// Events that differ only in their note would be merged, so each names its member.
		if count++; count <= maxEvents {
			note := sentence(e.String(), strings.Join(fields.DiffPaths(e.Diff), ", "))
			emit(&corev1.ObjectReference{Kind: e.Ref.Kind, Namespace: e.Ref.Namespace, Name: e.Ref.Name},
				severity, strings.ToUpper(string(e.Action[:1]))+string(e.Action[1:]), note)
		}
	}
	if count > maxEvents {
		emit(nil, corev1.EventTypeNormal, "Changed", fmt.Sprintf("%d more objects were changed", count-maxEvents))
	}
	if res.set != nil && !res.stale {
		if unsearched := res.set.Past().Unsearched; len(unsearched) > 0 {
			emit(nil, corev1.EventTypeWarning, "RecordRebuilt", "its record was lost; no members were searched for in "+text.Few(unsearched, 20, ", "))
		}
	}
	if reason, message := res.summary(); reason == "Failed" || reason == "DeletionStuck" {
		emit(nil, corev1.EventTypeWarning, reason, message)
	}
}
