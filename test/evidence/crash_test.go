package evidence_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// crashEverywhere tries that many requests in the short form, and all in the long one.
func crashEverywhere(t *testing.T, sample int, write func(*story)) {
	t.Parallel()
	// Runs mostly wait, for a CRD, the garbage collector or a watch, so many share a core.
	opts := clustertest.CrashOptions{MaxRequests: sized(sample, 0), Parallel: sized(8, 20), Timeout: 3 * time.Minute}
	clustertest.CrashEverywhere(t, rig.Cluster().Config(), opts, func(t *testing.T) clustertest.Scenario {
		s := newStory(t)
		write(s)
		return s.scenario()
	})
}

func objects(objs ...*rig.Object) []*rig.Object { return objs }

func changed(configMap *rig.Object) *rig.Object { return rig.Set(configMap, "data.key", "changed") }

func TestCrashAtEveryRequestOfASmallLifeCycle(t *testing.T) {
	crashEverywhere(t, 0, func(s *story) { s.watched = true; smallLifeCycle(s) })
}

func TestCrashWithoutWatches(t *testing.T) { crashEverywhere(t, 4, smallLifeCycle) }

func smallLifeCycle(s *story) {
	s.parent = s.Create(rig.App("parent"))
	base := rig.In(s.NS, rig.ConfigMap("base"))
	first := rig.In(s.NS, rig.Widget("first", "wave=1"))
	second := rig.In(s.NS, rig.ConfigMap("second", "wave=1"))
	s.chapters = []chapter{
		{name: "create", desired: objects(base, first)},
		{name: "replace", desired: objects(changed(base), second)},
	}
	s.order = [][]*rig.Object{{first}, {second}, {base}}
	s.held = objects(second)
	s.copyOnceThere(base, rig.ConfigMap("copy"))
}

func TestCrashInAWholeLifeCycle(t *testing.T) { crashEverywhere(t, 4, wholeLifeCycle) }

func wholeLifeCycle(s *story) {
	s.parent, s.watched = s.Create(rig.App("parent")), true
	s.options.Recreate = true
	s.options.Prune.DeleteCRDs = true
	other, group := s.Cluster.Namespace(s.T), s.NS+".example.com"
	var (
		crd      = rig.CRD(group)
		role     = rig.ClusterRole(s.NS)
		settings = rig.In(s.NS, rig.ConfigMap("settings"))
		password = rig.In(s.NS, rig.With(rig.YAML(`{apiVersion: v1, kind: Secret, metadata: {name: password}}`), "generate=1"))
		sealed   = rig.In(s.NS, rig.Set(rig.ConfigMap("sealed", "wave=1"), "immutable", true))
		kept     = rig.In(other, rig.ConfigMap("kept", "wave=1", "helm.sh/resource-policy=keep"))
		early    = rig.In(other, rig.Secret("early", "wave=1"))
		late     = rig.In(other, rig.Widget("late", "wave=2"))
		gadget   = rig.In(s.NS, rig.Gadget(group, "gadget", "wave=2"))
	)
	job := func(image string) *rig.Object {
		return rig.In(s.NS, rig.Set(rig.Job("migrate", image, "wave=1"), "spec.ttlSecondsAfterFinished", int64(0)))
	}
	s.order = [][]*rig.Object{{late, gadget}, {job("")}, {sealed, kept, early}, {role, settings, password}, {crd}}
	always := objects(crd, password, gadget)
	ran := s.runJob(job(""))
	s.chapters = []chapter{
		{"create", slices.Concat(always, objects(settings, sealed, job("migrate:1"), role, kept, early)), ran("migrate:1")},
		{"update", slices.Concat(always, objects(changed(settings), sealed, job("migrate:1"), role, kept, late)), ran("migrate:1")},
		{"prune", slices.Concat(always, objects(changed(settings), sealed, job("migrate:1"))), ran("migrate:1")},
		{"recreate", slices.Concat(always, objects(changed(settings), changed(sealed), job("migrate:2"))), ran("migrate:2")},
	}
	s.held, s.kept, s.recreated = objects(late, gadget), objects(kept), objects(sealed, job(""))
	s.generate(password)
	s.bystanders = objects(s.Create(rig.ConfigMap("plain")))
	s.copyOnceThere(settings, rig.ConfigMap("copy"), rig.In(other, rig.ConfigMap("settings")), rig.Secret("settings"))
	s.copyOnceThere(role, rig.ClusterRole(s.NS+"-copy"))
}

// runJob completes each Job of that name, and objects to a second one with the
// same image. It returns the check that an image has run.
func (s *story) runJob(job *rig.Object) func(image string) func() error {
	runs := map[string]types.UID{}
	s.meanwhile = append(s.meanwhile, func() error {
		live := s.live(job)
		if live == nil || terminating(live) || runs[image(live)] == live.GetUID() {
			return nil
		}
		if runs[image(live)] != "" {
			return fmt.Errorf("%s runs a second time", image(live))
		}
		runs[image(live)] = live.GetUID()
		s.MarkReady(job)
		return nil
	})
	return func(image string) func() error {
		return func() error {
			if runs[image] == "" {
				return fmt.Errorf("%s never ran", image)
			}
			return nil
		}
	}
}

// generate gives the Secret a random value, which must not change once it is stored.
func (s *story) generate(secret *rig.Object) {
	s.options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"value": []byte(rand.Text())}, nil
	}
	var first any
	s.meanwhile = append(s.meanwhile, func() error {
		live := s.live(secret)
		if live == nil {
			return nil
		}
		value := rig.Field(live, "data.value")
		if value == nil || first != nil && value != first {
			return fmt.Errorf("the generated value went from %v to %v", first, value)
		}
		first = value
		return nil
	})
}

func TestCrashWhileNamespacesAreDeleted(t *testing.T) {
	if !rig.Soak() {
		t.Skip("a Namespace takes five seconds to go; run make soak")
	}
	crashEverywhere(t, 0, func(s *story) {
		s.parent = s.Create(rig.App("parent"))
		s.options.Prune.DeleteNamespaces = true
		own, vault := rig.Namespace(s.NS+"-own"), rig.Namespace(s.NS+"-vault")
		tenant := rig.In(own.GetName(), rig.ConfigMap("tenant"))
		kept := rig.In(vault.GetName(), rig.ConfigMap("kept", "keep=always"))
		s.chapters = []chapter{{name: "create", desired: objects(own, vault, tenant, kept)}}
		s.order = [][]*rig.Object{{tenant, kept}, {own, vault}}
		s.held, s.kept = objects(tenant), objects(kept)
		s.mayStay = func(live *rig.Object) bool {
			return placeOf(live) == placeOf(vault) && !s.labelled(vault) && s.live(kept) != nil
		}
	})
}

func TestCrashInATakeoverFromKubectl(t *testing.T) {
	crashEverywhere(t, 4, func(s *story) {
		web := rig.In(s.NS, rig.ConfigMap("web"))
		old := rig.In(s.NS, rig.ConfigMap("old"))
		token := rig.In(s.NS, rig.Secret("token", "wave=1"))
		s.kubectlApply(rig.Set(web, "data.obsolete", "x"), old, token)
		s.parent = s.Get(rig.ConfigMap("parent"))
		s.options.Apply.Takeover.Tool = "kubectl"
		uid := s.Get(web).GetUID()
		s.chapters = []chapter{{"takeover", objects(web), func() error {
			if tooling := s.Get(s.parent).GetAnnotations()["applyset.kubernetes.io/tooling"]; !strings.HasPrefix(tooling, s.NS+"/") {
				return fmt.Errorf("the set's tooling is %s", tooling)
			}
			if s.Get(web).GetUID() != uid {
				return fmt.Errorf("%v was replaced", placeOf(web))
			}
			return nil
		}}}
		// A parent that goes before it has the finalizer leaves kubectl's objects as they were.
		s.mayStay = func(live *rig.Object) bool {
			return s.unguarded && live.GetAnnotations()[memberAnnotation] == ""
		}
		s.order = [][]*rig.Object{{token}, {web, old}}
		s.bystanders = objects(s.Create(lookalike(rig.ConfigMap("copy"), s.Get(old))))
	})
}

// kubectlApply makes objs the ApplySet of a ConfigMap named parent.
func (s *story) kubectlApply(objs ...*rig.Object) {
	var manifests bytes.Buffer
	for _, obj := range objs {
		data, err := obj.MarshalJSON()
		rig.Must(s.T, err)
		manifests.Write(data)
	}
	cmd := s.Cluster.Kubectl(s.T.Context(), "apply", "--namespace="+s.NS, "--applyset=configmaps/parent", "--prune", "--validate=false", "--filename=-")
	cmd.Stdin, cmd.Env = &manifests, append(cmd.Environ(), "KUBECTL_APPLYSET=true")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.T.Fatalf("kubectl apply: %v: %s", err, out)
	}
}
