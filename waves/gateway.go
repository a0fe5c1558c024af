package waves

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/report"
)

func isGatewayAPI(group string) bool {
	return group == "gateway.networking.k8s.io" || group == "gateway.networking.x-k8s.io"
}

// gatewayAPI judges the kinds of the Gateway API, which have no Ready condition. A
// route reports on each of its parents, and a policy on each of its ancestors.
func gatewayAPI(live *unstructured.Unstructured) report.Status {
	for _, name := range [...]string{"Accepted", "Programmed"} {
		switch c := conditionOf(live, name); {
		case c.isBehind(live):
			return waiting("its %s condition is from generation %d, not %d", name, c.generation, live.GetGeneration())
		case c.status != "" && c.status != "True":
			return waiting("it is not %s: %s", name, c)
		}
	}
	for _, list := range [...][2]string{{"parents", "parentRef"}, {"ancestors", "ancestorRef"}} {
		for _, entry := range items(live, "status", list[0]) {
			name, section := text(entry, list[1], "name"), text(entry, list[1], "sectionName")
			switch c := conditionIn(items(entry, "conditions"), "Accepted"); {
			case c.isBehind(live):
				// A controller may never clear its entry for a parent that was dropped.
				if slices.ContainsFunc(items(live, "spec", "parentRefs"), func(ref *unstructured.Unstructured) bool {
					return text(ref, "name") == name && text(ref, "sectionName") == section
				}) {
					return waiting("%s has not seen generation %d yet", name, live.GetGeneration())
				}
			case c.status != "" && c.status != "True":
				return waiting("it is not Accepted by %s: %s", name, c)
			}
		}
	}
	return ready
}
