package kit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAnyLegalNameWorks(t *testing.T) {
	long := strings.Repeat("a.", 126)
	c := kitrig.New(t, func(c *kitrig.Case) { c.Parent = rig.App(long + "a") })
	desired := []*rig.Object{rig.ConfigMap(long + "a"), rig.ClusterRole(c.NS + ` a,b=c "é" ?#:` + long)}
	c.Converge(desired...)
	wantIdle(t, c, desired...)
	_, err := c.Kit.Sync(t.Context(), c.Create(rig.App(long+"b")), kitrig.Objects(desired...), c.Options)
	rig.WantError(t, err, "outside this set")
	c.Finish()
	c.Want(rig.Gone, desired...)
}

func TestBadInputIsAnErrorThatNamesTheObject(t *testing.T) {
	c := kitrig.New(t)
	for want, bad := range map[string]client.Object{
		"it is nil":                     (*corev1.ConfigMap)(nil),
		"no metadata.name":              &corev1.ConfigMap{},
		"apiVersion and a kind":         rig.YAML(`metadata: {name: a}`),
		"it is the parent":              rig.App("parent"),
		"no object can have":            rig.ConfigMap("../secrets/a"),
		"no namespace can have":         rig.In("a/../b", rig.ConfigMap("a")),
		"no such kind":                  rig.Set(rig.ConfigMap("a"), "apiVersion", "../v1"),
		`labels["port"] must be`:        rig.Set(rig.ConfigMap("a"), "metadata.labels.port", int64(80)),
		`annotations["enabled"] must`:   rig.Set(rig.ConfigMap("a", "wave=1"), "metadata.annotations.enabled", true),
		"reconcilekit.io/keep is":       rig.ConfigMap("a", "keep=forever"),
		"reconcilekit.io/ownership is":  rig.ConfigMap("a", "ownership=mine"),
		"is it misspelt":                rig.ConfigMap("a", "kep=always"),
		"field path":                    rig.ConfigMap("a", "ignore-fields=data[0"),
		"Options.Generate":              rig.Secret("a", "generate=1"),
		".dta: field not declared in s": rig.Set(rig.ConfigMap("a"), "dta", "x"),
	} {
		_, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), []client.Object{bad}, c.Options)
		var named *report.Error
		if rig.WantError(t, err, want); !errors.As(err, &named) || !report.IsPermanent(err) && want != "no such kind" {
			t.Errorf("%v is no permanent error about an object", err)
		}
	}
	wantNames(t, names(c, "apply"))
}

func TestThousandsOfFailuresKeepTheParentSmallAndTheMessageStable(t *testing.T) {
	c := kitrig.New(t)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "apply" && req.Name > "Bad_0009" {
			return apierrors.NewBadRequest("refused by the test, to spare the server")
		}
		return nil
	})
	desired := make([]*rig.Object, 5000)
	for i := range desired {
		desired[i] = rig.ConfigMap(fmt.Sprintf("Bad_%04d", i))
	}
	first, err := c.Sync(desired...)
	rig.WantError(t, err, "Bad_0000", "and 4995 more")
	second, _ := c.Sync(desired...)
	if size := len(fmt.Sprint(c.Get(c.Parent).GetAnnotations())); size > 1000 || len(err.Error()) > 4000 || len(first.Condition().Message) > 1024 {
		t.Fatalf("the parent has %d bytes, the error %d and the condition %d", size, len(err.Error()), len(first.Condition().Message))
	}
	if first.Condition() != second.Condition() {
		t.Fatalf("the condition went from %+v to %+v", first.Condition(), second.Condition())
	}
}
