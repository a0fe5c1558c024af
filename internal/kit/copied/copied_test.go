package copied

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTheKeysOfToolsAreNotCopied(t *testing.T) {
	got := Copyable(map[string]string{"team": "a", "helm.sh/chart": "b", keys.Paused: "true", "app.kubernetes.io/instance": "c"})
	if !maps.Equal(got, map[string]string{"team": "a"}) || Copyable(nil) == nil {
		t.Fatalf("got %v, and %#v for none", got, Copyable(nil))
	}
}

func TestAKeyIsPointedOutOnlyIfParentAndChildBothHaveIt(t *testing.T) {
	const remark = "the parent has reconcilekit.io/paused too, so it may have been copied from there"
	with := func(key string) client.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{key: "true"}}}
	}
	ref := report.Ref{Kind: "ConfigMap", Namespace: "filled-in", Name: "a"}
	for name, c := range map[string]struct {
		parent, child   client.Object
		remark, message string
	}{
		"both":       {with(keys.Paused), with(keys.Paused), remark, "paused; " + remark},
		"the child":  {with(keys.Keep), with(keys.Paused), "", "paused"},
		"the parent": {with(keys.Paused), with("team"), "", "paused"},
		"no parent":  {nil, with(keys.Paused), "", "paused"},
	} {
		entries := report.Entries{{Ref: ref, Action: report.Paused, Message: "paused"}}
		got := Explain(scheme.Scheme, c.parent, []client.Object{nil, c.child}, entries, fail.Permanent(ref, "%s is wrong", keys.Paused))
		if got != c.remark || entries[0].Message != c.message {
			t.Errorf("%s: got %q, and the message %q", name, got, entries[0].Message)
		}
	}
}
