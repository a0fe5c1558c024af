package kit_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	admissionv1 "k8s.io/api/admission/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestASecretsValueIsNeverEchoed(t *testing.T) {
	const value = "hunter2-hunter2"
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Events = true })
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if req.Name == "denied" || req.Operation == admissionv1.Delete {
			return "", "weak: " + value + string(req.Object.Raw) + string(req.OldObject.Raw)
		}
		return "", ""
	})
	var mu sync.Mutex
	var said strings.Builder
	say := func(parts ...any) { mu.Lock(); defer mu.Unlock(); fmt.Fprintf(&said, "%+v\n", parts) }
	ctx := log.IntoContext(context.Background(), funcr.New(func(_, line string) { say(line) }, funcr.Options{Verbosity: 4}))
	secret := func(name string) *rig.Object { return rig.Set(rig.Secret(name), "stringData.key", value) }
	c.Converge(secret("undeletable"))
	for _, desired := range []*rig.Object{secret("denied"), rig.Set(secret("mistyped"), "immutable", value), rig.Set(secret("raw"), "data.other", value),
		rig.Set(rig.Set(secret("invalid"), "type", "kubernetes.io/dockercfg"), "stringData", map[string]any{".dockercfg": value}), rig.ConfigMap("prunes")} {
		res, err := c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(desired), c.Options)
		rig.WantError(t, err, "Secret "+c.NS)
		var status *apierrors.StatusError
		errors.As(err, &status)
		say(err, res.Entries, res.Condition(), status)
	}
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		say(events.Items)
		if !strings.Contains(fmt.Sprint(events.Items), "Warning") {
			return errors.New("no warning event yet")
		}
		return nil
	})
	rig.WantText(t, said.String(), `admission webhook "test.reconcilekit.io" denied`, "data[.dockercfg]", `"action"="created" "object"="ConfigMap `)
	for _, form := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte(value))} {
		if strings.Contains(said.String(), form) {
			t.Fatalf("the value was echoed:\n%s", said.String())
		}
	}
}
