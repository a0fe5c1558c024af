package tracked

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/inputs"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestWithoutAManagerEveryReadIsLive(t *testing.T) {
	var none Inputs
	parent, live := &corev1.ConfigMap{}, fake.NewClientBuilder().Build()
	none.Wrote(report.Entries{{Action: report.Created}})
	none.Sweep(parent)
	if err := none.Start(t.Context(), parent, nil); err != nil {
		t.Error(err)
	}
	if none.Home(parent, live) != live || none.Members(parent, live) != live {
		t.Error("a reader is not the live one")
	}
	if none.Versions(parent) != nil {
		t.Error("there are versions of what is not tracked")
	}
}

// A second sweep of the same tracker would forget what the first has kept.
func TestEachTrackerIsStartedAndSweptOnce(t *testing.T) {
	home, remote := &inputs.Tracker{}, &inputs.Tracker{}
	for name, c := range map[string]struct {
		inputs Inputs
		want   []*inputs.Tracker
	}{
		"no manager":   {Inputs{}, nil},
		"one cluster":  {Inputs{home: home, members: home}, []*inputs.Tracker{home}},
		"a remote set": {Inputs{home: home, members: remote}, []*inputs.Tracker{home, remote}},
	} {
		if got := c.inputs.all(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
