package waves_test

import (
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func bare(apiVersion, kind, name string, annotations ...string) *rig.Object {
	return rig.With(rig.YAML(`{apiVersion: %s, kind: %s, metadata: {name: %q}}`, apiVersion, kind, name), annotations...)
}

// after returns a depends-on annotation for rig's builders.
func after(targets ...string) string {
	return waves.DependsOnAnnotation + "=" + strings.Join(targets, ",")
}

// outline gives a form such as "wave 0: a b | c; wave 1: d", with a bar between the steps of a wave.
func outline(plan waves.Plan) string {
	var text strings.Builder
	steps := plan.Steps()
	for i, step := range steps {
		switch {
		case i == 0:
			text.WriteString(step.Wave + ": ")
		case step.Wave == steps[i-1].Wave:
			text.WriteString(" | ")
		default:
			text.WriteString("; " + step.Wave + ": ")
		}
		text.WriteString(rig.Names(step.Objects))
	}
	return text.String()
}

// outcomes gives a form such as "created a, held b?, failed c!", with ? for waiting and ! for an error.
func outcomes(entries report.Entries) string {
	var all []string
	for _, e := range entries {
		text := string(e.Action) + " " + e.Ref.Name
		if e.Waiting {
			text += "?"
		}
		if e.Err != nil {
			text += "!"
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}
