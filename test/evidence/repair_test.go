package evidence_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// With Recreate on, and a story that allows no delete of what is desired.
func TestCrashAtEveryRequestOfARepairInPlace(t *testing.T) {
	crashEverywhere(t, 0, func(s *story) {
		s.parent = s.Create(rig.App("parent"))
		s.options.Recreate, s.options.Order.NoWait = true, true
		web := rig.In(s.NS, rig.Deployment("web"))
		form := func(image, pod string) *rig.Object {
			return rig.Set(web, "spec.template.spec", rig.YAML(`{%s containers: [{name: app, image: %q}]}`, pod, image).Object)
		}
		first := form("web:1", "")
		refused := rig.Set(form("web:2", "hostname: brief, serviceAccountName: brief,"), "spec.strategy.type", "Recreate")
		// What the repair's patch has set must go again, even if the process dies before it has handed that over.
		last := form("web:3", "")
		holds := func(strategy string, brief int) func() error {
			return func() error {
				live := s.live(web)
				if rig.Field(live, "spec.strategy.type") != strategy || strings.Count(fmt.Sprint(live.Object["spec"]), "brief") != brief {
					return fmt.Errorf("its spec is %v", live.Object["spec"])
				}
				return nil
			}
		}
		s.chapters = []chapter{
			{"create", objects(first), holds("RollingUpdate", 0)},
			{"repair", objects(refused), holds("Recreate", 3)},
			{"drop", objects(last), holds("RollingUpdate", 0)},
		}
		s.order = [][]*rig.Object{{web}}
		s.options.Prune.Propagation = "Background" // it has no Pods to wait for

		var templates []string
		s.meanwhile = append(s.meanwhile, func() error {
			live := s.live(web)
			if live == nil {
				return nil
			}
			template := fmt.Sprint(rig.Field(live, "spec.template"))
			if slices.Contains(templates, template) {
				return nil
			}
			if slices.ContainsFunc(templates, func(seen string) bool { return strings.Contains(seen, image(live)) }) {
				return errors.New("one change made a second Pod template: " + template)
			}
			templates = append(templates, template)
			return nil
		})
	})
}
