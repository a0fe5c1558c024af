// Package telemetry reports the outcome of a Kit's calls as Events and metrics.
package telemetry

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	// maxFights bounds the series of the metric that has a field and a manager as labels.
	maxFights = 100
)

// Controller returns the name under which a Kit of that name records Events. The recorder
// adds a dash and a host's name of up to 63 characters, and the server takes 128 in all.
func Controller(name string) string {
	const prefix = "reconcilekit.io/"
	room := 128 - len(prefix) - len("-") - validation.DNS1123LabelMaxLength
	return prefix + strings.TrimRight(name[:min(len(name), room)], "-_.")
}

// Reporter is safe for concurrent use.
type Reporter struct {
	name, set string
	recorder  events.EventRecorder
	changes   *prometheus.CounterVec
	calls     *prometheus.HistogramVec
	throttled *prometheus.CounterVec

	mu sync.Mutex
	// fights has the fields and managers that have a series.
	fights sets.Set[[2]string]
}

// Call is the outcome of one Sync or Teardown.
type Call struct {
	Operation string
	Duration  time.Duration
	Entries   report.Entries
	// Reason and Message are those of the condition. Warning says that they are worth an Event.
	Reason, Message string
	Warning         bool
	// Unsearched is what could not be searched for the members of a lost record.
	Unsearched []string
}

// New returns a Reporter for a Kit of that name and set. recorder and metrics may each be nil.
func New(name, set string, recorder events.EventRecorder, metrics prometheus.Registerer) (*Reporter, error) {
	r := &Reporter{name: name, set: set, recorder: recorder, fights: sets.New[[2]string]()}
	if metrics == nil {
		return r, nil
	}
	// No label holds a parent or a message, so the series are few.
	var errChanges, errCalls, errThrottled error
	r.changes, errChanges = register(metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_changes_total", Help: "Objects that were created, configured, recreated, deleted, kept or failed.",
	}, []string{"name", "set", "action"}))
	r.calls, errCalls = register(metrics, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "reconcilekit_call_duration_seconds", Help: "Calls of Sync and Teardown, by the reason of their condition.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"name", "set", "operation", "reason"}))
	r.throttled, errThrottled = register(metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_throttled_total", Help: "Writes that were put off, as the field does not stay as desired.",
	}, []string{"name", "set", "kind", "field", "manager"}))
	return r, errors.Join(errChanges, errCalls, errThrottled)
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

// Enabled reports whether Report does anything.
func (r *Reporter) Enabled() bool { return r.recorder != nil || r.calls != nil }

// Report counts the call, and records its Events on parent unless that is nil.
func (r *Reporter) Report(parent client.Object, call Call) {
	if r.calls != nil {
		r.count(call)
	}
	if r.recorder != nil && !object.IsNil(parent) {
		r.record(parent, call)
	}
}

func (r *Reporter) count(call Call) {
	r.calls.WithLabelValues(r.name, r.set, call.Operation, call.Reason).Observe(call.Duration.Seconds())
	for _, e := range call.Entries {
		if e.Action.Changed() || e.Action == report.Failed {
			r.changes.WithLabelValues(r.name, r.set, string(e.Action)).Inc()
		}
		if e.Fight != nil {
			field, manager := r.labelsOf(*e.Fight)
			r.throttled.WithLabelValues(r.name, r.set, e.Ref.Kind, field, manager).Inc()
		}
	}
}

// labelsOf counts all fights but the first few under one name, as a field's path can have a key that is new each time.
func (r *Reporter) labelsOf(fight report.Fight) (field, manager string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := [2]string{fight.Field, fight.Manager}
	if !r.fights.Has(key) && r.fights.Len() >= maxFights {
		return "other", "other"
	}
	r.fights.Insert(key)
	return fight.Field, fight.Manager
}

func (r *Reporter) record(parent client.Object, call Call) {
	emit := func(related runtime.Object, severity, reason, note string) {
		r.recorder.Eventf(parent, related, severity, reason, call.Operation, "%s", object.Clip(note, maxNote))
	}
	count := 0
	for _, e := range call.Entries {
		severity := corev1.EventTypeNormal
		if e.Action == report.Throttled {
			severity = corev1.EventTypeWarning
		} else if !e.Action.Changed() {
			continue
		}
		// Events that differ only in their note would be merged, so each names its member.
		if count++; count <= maxEvents {
			note := text.Clauses(e.String(), strings.Join(fields.DiffPaths(e.Diff), ", "))
			emit(&corev1.ObjectReference{Kind: e.Ref.Kind, Namespace: e.Ref.Namespace, Name: e.Ref.Name},
				severity, strings.ToUpper(string(e.Action[:1]))+string(e.Action[1:]), note)
		}
	}
	if count > maxEvents {
		emit(nil, corev1.EventTypeNormal, "Changed", fmt.Sprintf("%d more objects were changed", count-maxEvents))
	}
	if len(call.Unsearched) > 0 {
		note := "its record was lost; no members were searched for in " + text.Few(call.Unsearched, 20, ", ")
		emit(nil, corev1.EventTypeWarning, "RecordRebuilt", note)
	}
	if call.Warning {
		emit(nil, corev1.EventTypeWarning, call.Reason, call.Message)
	}
}
