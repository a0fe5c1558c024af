package kit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestSecretsWhoseReceiptsWouldNotFitAreRefusedBeforeAnyWrite(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return nil, errors.New("nothing may be generated")
	}
	var desired []*rig.Object
	for i := range 950 {
		name := fmt.Sprintf("%s-%d", strings.Repeat("x", 245), i)
		desired = append(desired, rig.With(rig.YAML(`{apiVersion: v1, kind: Secret, metadata: {name: %q}}`, name), "generate=1"))
	}
	_, err := c.Sync(desired...)
	rig.WantError(t, err, "/parent", "950 run-once Jobs and generated Secrets would not fit")
	rig.Equal(t, "it is permanent", report.IsPermanent(err), true)
	wantNone(t, c.Recorder.Writes())
}

func TestTheEventsOfAKitWithALongNameAreAccepted(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.Name, c.Config.Events = (c.NS + "-" + strings.Repeat("x", 60))[:60], true
	})
	c.Converge(rig.ConfigMap("config"))
	awaitEvent(c, "created ConfigMap")

	// In a Pod, the host's name is the Pod's.
	var events eventsv1.EventList
	rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
	e := events.Items[0]
	e.ObjectMeta = metav1.ObjectMeta{Namespace: c.NS, Name: "from-a-pod"}
	e.ReportingInstance = e.ReportingController + "-" + strings.Repeat("h", 63)
	rig.Must(t, c.Client.Create(t.Context(), &e))
}
