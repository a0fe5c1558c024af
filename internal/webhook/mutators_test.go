package webhook_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
)

func TestOnlyWhatCannotSeeAStatefulSetsCreateIsRuledOut(t *testing.T) {
	const creates = `{operations: [CREATE], apiGroups: [apps], resources: [statefulsets]}`
	set := rig.In("shop", rig.Set(rig.StatefulSet("db"), "metadata.labels.tier", "data"))
	namespace := rig.Set(rig.Namespace("shop"), "metadata.labels.mesh", "no")
	for name, c := range map[string]struct {
		rule, selector         string
		want, wantIfUnreadable bool
	}{
		"its kind":          {creates, "", true, true},
		"everything":        {`{operations: ["*"], apiGroups: ["*"], resources: ["*/*"]}`, "", true, true},
		"updates":           {`{operations: [UPDATE], apiGroups: [apps], resources: [statefulsets]}`, "", false, false},
		"Pods":              {`{operations: [CREATE], apiGroups: ["*"], resources: [pods]}`, "", false, false},
		"another group":     {`{operations: [CREATE], apiGroups: [apps.example.com], resources: [statefulsets]}`, "", false, false},
		"a subresource":     {`{operations: ["*"], apiGroups: [apps], resources: [statefulsets/scale]}`, "", false, false},
		"the cluster scope": {`{operations: ["*"], apiGroups: ["*"], resources: ["*"], scope: Cluster}`, "", false, false},
		"its labels":        {creates, `objectSelector: {matchLabels: {tier: data}}`, true, true},
		"other labels":      {creates, `objectSelector: {matchLabels: {tier: web}}`, false, false},
		"other namespaces":  {creates, `namespaceSelector: {matchLabels: {mesh: "yes"}}`, false, true},
		"malformed":         {`{operations: 1}`, "", true, true},
	} {
		for _, form := range []string{`webhooks: [{rules: [%s], %s}]`, `spec: {matchConstraints: {resourceRules: [%s], %s}}`} {
			reviewer := rig.YAML(form, c.rule, c.selector)
			got, ifUnreadable := webhook.MayReviewCreate(reviewer, set, namespace), webhook.MayReviewCreate(reviewer, set, nil)
			if got != c.want || ifUnreadable != c.wantIfUnreadable {
				t.Errorf("%s, in %s: got %t, and %t without the Namespace", name, form, got, ifUnreadable)
			}
		}
	}
}
