package kit_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/report"
)

const fixture = "testdata/format-v1.yaml"

// The desired state from which the fixture was made. Its Job has run and is gone.
var (
	v1Config  = rig.ConfigMap("config", "stage=base")
	v1Secret  = rig.Secret("password", "stage=base", "generate=1")
	v1Job     = rig.Set(rig.Job("migrate", "migrate:1", "stage=base", "wave=1"), "spec.ttlSecondsAfterFinished", int64(0))
	v1Role    = rig.ClusterRole("format-v1", "stage=app")
	v1Home    = rig.Namespace("format-v1-own", "stage=base")
	v1Widget  = rig.In("format-v1-own", rig.Widget("widget", "stage=app"))
	v1Retired = rig.ConfigMap("retired", "stage=retired")
	v1Kept    = rig.In("format-v1-own", rig.ConfigMap("kept", "stage=base", "keep=always"))
	v1Named   = rig.ConfigMap("named")
	v1Child   = rig.In("format-v1-own", rig.Secret("child"))
)

func v1Options(c *kitrig.Case) {
	c.NS, c.Name = "format-v1", "format-v1"
	c.Options.Prune.DeleteNamespaces = true
	c.Options.Order.Stages = []string{"base", "app"}
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return nil, errors.New("the receipt was not read")
	}
}

func TestWhatFormatVersion1StoredIsSyncedPrunedAndTornDown(t *testing.T) {
	c := kitrig.New(t, v1Options, func(c *kitrig.Case) {
		stored, err := os.ReadFile(fixture)
		rig.Must(t, err)
		c.Create(rig.Namespace(c.NS))
		// Package manifest would drop the managedFields, which are part of what is stored.
		for _, document := range strings.Split(string(stored), "\n---\n")[1:] {
			obj := rig.YAML("%s", document)
			c.Create(obj)
			c.Edit(obj, func(live *rig.Object) { live.SetManagedFields(obj.GetManagedFields()) })
		}
		c.Parent = c.Get(c.Parent)
	})
	if owners := (ownerref.Owners{Client: c.Client}); !owners.Has(c.Parent, c.Get(v1Child)) {
		t.Error("the owner annotation is not read")
	}
	secret := c.Get(v1Secret)
	c.Converge(v1Config, v1Secret, v1Job, v1Role, v1Home, v1Widget)
	c.Want(rig.Gone, v1Job, v1Retired)
	c.WantField(v1Secret, "data", rig.Field(secret, "data"))
	for _, r := range c.Recorder.Writes() {
		if r.Verb == "apply" {
			t.Errorf("what was stored was not recognized: %v", r)
		}
	}

	c.Delete(c.Parent)
	res := c.Until(c.Teardown, kitrig.Done)
	wantNames(t, names(c, "delete")[:3], "retired", "widget", "format-v1")
	rig.WantText(t, entry(t, res, report.Kept, v1Home).Message, "ConfigMap kept")
	c.Want(rig.Gone, v1Config, v1Secret)
	c.Want(rig.Intact, v1Named, v1Kept, v1Home)

	c.Config.Set = "extra"
	c.Restart()
	c.Finish()
	c.Want(rig.Gone, v1Named)
}

func TestARecordInALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	c := kitrig.New(t)
	a := rig.ConfigMap("a")
	c.Converge(a)
	c.Recorder.Reset()
	for _, record := range []string{`{"v":2}`, `{"scope":["of another shape"],"v":2}`} {
		c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/set: %q}}`, record)
		for _, call := range []kitrig.Pass{c.Syncing(rig.ConfigMap("b")), c.Teardown} {
			_, err := call()
			rig.WantError(t, err, "/parent", "is in format 2")
		}
	}
	wantNone(t, c.Recorder.Writes())
}

// A receipt holds this digest. If a change to the library or to k8s.io/api alters
// it, Jobs that have run would run again after an upgrade.
func TestTheDigestOfATypedJobStaysTheSame(t *testing.T) {
	c := kitrig.New(t)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "migrate"}}
	job.Spec = batchv1.JobSpec{TTLSecondsAfterFinished: ptr.To[int32](60), BackoffLimit: ptr.To[int32](0)}
	job.Spec.Template.Spec = corev1.PodSpec{
		RestartPolicy:   corev1.RestartPolicyNever,
		SecurityContext: &corev1.PodSecurityContext{},
		Volumes:         []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		InitContainers:  []corev1.Container{{Name: "wait", Image: "wait:1"}},
		Containers: []corev1.Container{{
			Name: "main", Image: "migrate:1", Args: []string{"-c", "a && b <é>", ""},
			Env:           []corev1.EnvVar{{Name: "EMPTY"}, {Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}},
			Resources:     corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("0.5")}},
			LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}}},
			VolumeMounts:  []corev1.VolumeMount{{Name: "work", MountPath: "/work"}},
		}},
	}
	_, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), []client.Object{job}, c.Options)
	rig.Must(t, err)
	const stored = "tvpNalrvaZ1t_Gg6LmTxLA"
	if got := c.Get(rig.Job("migrate", "")).GetAnnotations()["reconcilekit.io/revision"]; got != stored {
		t.Fatalf("the digest is %s, and format version 1 has %s", got, stored)
	}
}
