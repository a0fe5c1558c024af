package telemetry

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit/report"
)

type recorder []string

func (r *recorder) Eventf(_, _ runtime.Object, severity, reason, _, note string, args ...any) {
	*r = append(*r, severity+" "+reason+": "+fmt.Sprintf(note, args...))
}

// series returns the counters of one metric, by their label values in the order of the labels' names.
func series(t *testing.T, registry *prometheus.Registry, metric string) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]float64{}
	for _, family := range families {
		if family.GetName() != metric {
			continue
		}
		for _, m := range family.GetMetric() {
			var values []string
			for _, label := range m.GetLabel() {
				values = append(values, label.GetValue())
			}
			all[strings.Join(values, " ")] = m.GetCounter().GetValue()
		}
	}
	return all
}

func counting(t *testing.T, registry *prometheus.Registry, name string) *Reporter {
	t.Helper()
	r, err := New(name, "set", nil, registry)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheControllersNameLeavesRoomForAHostsName(t *testing.T) {
	for name, want := range map[string]string{
		"web":                   "web",
		strings.Repeat("a", 48): strings.Repeat("a", 48),
		strings.Repeat("a", 60): strings.Repeat("a", 48),
		strings.Repeat("a", 46) + ".-" + strings.Repeat("b", 12): strings.Repeat("a", 46),
	} {
		got := Controller(name)
		if got != "reconcilekit.io/"+want || len(got)+len("-")+63 > 128 || len(validation.IsQualifiedName(got)) > 0 {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAFightOverEverNewKeysMakesABoundedNumberOfSeries(t *testing.T) {
	registry := prometheus.NewRegistry()
	r := counting(t, registry, "kit")
	for i := range 2001 {
		fight := &report.Fight{Field: "data." + strconv.Itoa(i%2000), Manager: "rival"}
		r.Report(nil, Call{Entries: report.Entries{{Ref: report.Ref{Kind: "ConfigMap"}, Action: report.Throttled, Fight: fight}}})
	}
	got := series(t, registry, "reconcilekit_throttled_total")
	first, others := got["data.0 ConfigMap rival kit set"], got["other ConfigMap other kit set"]
	if len(got) != 101 || first != 2 || others != 1900 {
		t.Fatalf("got %d series, %v for the first field and %v for the others", len(got), first, others)
	}
}

func TestKitsShareARegistryAndCountOnlyChangesAndFailures(t *testing.T) {
	registry := prometheus.NewRegistry()
	counting(t, registry, "a").Report(nil, Call{Entries: report.Entries{{Action: report.Created}, {Action: report.Created}, {Action: report.Held}}})
	counting(t, registry, "b").Report(nil, Call{Entries: report.Entries{{Action: report.Failed}, {Action: report.Unchanged}}})
	if got := fmt.Sprint(series(t, registry, "reconcilekit_changes_total")); got != "map[created a set:2 failed b set:1]" {
		t.Fatalf("got %s", got)
	}
}

func TestEventsAreFewAndHoldNoValues(t *testing.T) {
	ref := report.Ref{Kind: "ConfigMap", Name: "a"}
	for name, c := range map[string]struct {
		call Call
		want []string
	}{
		"idle": {Call{Entries: report.Entries{{Ref: ref, Action: report.Unchanged}}, Reason: "Ready"}, nil},
		"a change": {Call{Entries: report.Entries{{Ref: ref, Action: report.Configured, Diff: []string{"~ data.k: 1 -> 2"}}}},
			[]string{"Normal Configured: configured ConfigMap a; ~ data.k"}},
		"a fight": {Call{Entries: report.Entries{{Ref: ref, Action: report.Throttled}}}, []string{"Warning Throttled: throttled ConfigMap a"}},
		"a long failure": {Call{Reason: "Failed", Message: strings.Repeat("%", 2000), Warning: true},
			[]string{"Warning Failed: " + strings.Repeat("%", 1021) + "..."}},
		"a lost record": {Call{Unsearched: []string{"x", "y"}},
			[]string{"Warning RecordRebuilt: its record was lost; no members were searched for in x, y"}},
		"an install": {Call{Entries: slices.Repeat(report.Entries{{Ref: ref, Action: report.Created}}, 25)},
			append(slices.Repeat([]string{"Normal Created: created ConfigMap a"}, 20), "Normal Changed: 5 more objects were changed")},
	} {
		var got recorder
		r, err := New("kit", "", &got, nil)
		if err != nil {
			t.Fatal(err)
		}
		r.Report(nil, c.call)
		r.Report(&corev1.ConfigMap{}, c.call)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
