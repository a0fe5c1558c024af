package kit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestEventsAndMetricsTellOfChangesOnly(t *testing.T) {
	registry := prometheus.NewRegistry()
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Events, c.Config.Metrics = true, registry })
	a := rig.ConfigMap("a")
	pass(t, c.Syncing(a, rig.ConfigMap("b")))
	c.Restart() // a second Kit shares the registry
	pass(t, c.Syncing(a))
	pass(t, c.Syncing(a))

	families, err := registry.Gather()
	rig.Must(t, err)
	var series []string
	for _, family := range families {
		for _, m := range family.GetMetric() {
			line := family.GetName()
			for _, label := range m.GetLabel() {
				if label.GetName() != "name" && label.GetName() != "set" {
					line += " " + label.GetValue()
				}
			}
			series = append(series, fmt.Sprint(line, " ", m.GetCounter().GetValue()+float64(m.GetHistogram().GetSampleCount())))
		}
	}
	wantNames(t, series, "reconcilekit_call_duration_seconds sync Ready 3", "reconcilekit_changes_total created 2", "reconcilekit_changes_total deleted 1")

	pass(t, c.Syncing(a, rig.ConfigMap("d"), rig.ConfigMap("e")))
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		var got []string
		for _, e := range events.Items {
			got = append(got, e.Regarding.Name+" "+e.Reason+" "+e.Related.Name)
		}
		// Those of the first Kit may have been lost with it.
		got = slices.DeleteFunc(got, func(s string) bool { return s == "parent Created a" || s == "parent Created b" })
		if slices.Sort(got); !slices.Equal(got, []string{"parent Created d", "parent Created e", "parent Deleted b"}) {
			return fmt.Errorf("the events are %q", got)
		}
		return nil
	})
}
