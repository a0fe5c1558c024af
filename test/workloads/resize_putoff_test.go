package workloads_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func pod(name string) *rig.Object {
	return rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: %s}}`, name)
}

func partitioned(size, image string, partition int64) *rig.Object {
	db := rig.Set(rig.Database("db", size), "spec.template.spec", rig.YAML(`containers: [{name: db, image: %q}]`, image).Object)
	return rig.Set(db, "spec.updateStrategy.rollingUpdate.partition", partition)
}

// kubelet binds the claims and starts the Pods that are there now.
func kubelet(c *kitrig.Case) {
	pods := c.All("Pod") // first, as a Pod's claims are made before it
	for _, obj := range append(c.All("PersistentVolumeClaim"), pods...) {
		if rig.Field(&obj, "status.phase") == "Pending" {
			_ = c.Cluster.MarkReady(c.T.Context(), &obj) // the controller may just have replaced it
		}
	}
}

// serving is a pass on a cluster whose claims get bound, and whose Pods start.
func serving(c *kitrig.Case, desired ...*rig.Object) kitrig.Pass {
	return func() (result, error) {
		kubelet(c)
		c.Recorder.Reset()
		return c.Sync(desired...)
	}
}

// settled waits for a pass that is done, sends nothing and passes the check.
func settled(c *kitrig.Case, check func(result) error, desired ...*rig.Object) result {
	c.T.Helper()
	return c.Until(serving(c, desired...), func(res result) error {
		return errors.Join(kitrig.Done(res), equal(c.Recorder.Requests(), []clustertest.Request{}), check(res))
	})
}

func always(result) error { return nil }

func imageOf(c *kitrig.Case, name string) any {
	live := c.Find(pod(name))
	if live == nil {
		return nil
	}
	return rig.Field(live, "spec.containers").([]any)[0].(map[string]any)["image"]
}

func hasSize(c *kitrig.Case, size string) error {
	live := c.Find(database(""))
	if live == nil {
		return errors.New("the StatefulSet is away")
	}
	template := &rig.Object{Object: rig.Field(live, "spec.volumeClaimTemplates").([]any)[0].(map[string]any)}
	return equal(rig.Field(template, "spec.resources.requests.storage"), size)
}

// inCanary leaves db-0 on the image db:1, and db-1 on db:2.
func inCanary(c *kitrig.Case, before, after *rig.Object) *kitrig.Case {
	c.Until(serving(c, before), func(result) error { return equal(rig.Field(c.Get(before), "status.readyReplicas"), 2) })
	c.Until(serving(c, after), func(result) error {
		live := c.Get(after)
		return equal([]any{imageOf(c, "db-1"), rig.Field(live, "status.updatedReplicas"), rig.Field(live, "status.readyReplicas")}, "[db:2 1 2]")
	})
	return c
}

func wantNoLookAtClaims(c *kitrig.Case, desired ...*rig.Object) {
	c.T.Helper()
	c.Recorder.Reset()
	c.Restart()
	c.Converge(desired...)
	c.Converge(desired...)
	if slices.ContainsFunc(c.Recorder.Requests(), func(req clustertest.Request) bool { return req.Resource == "persistentvolumeclaims" }) {
		c.T.Fatalf("a restart sent %v", c.Recorder.Requests())
	}
}

func TestAReplacementWaitsForTheEndOfACanary(t *testing.T) {
	for name, change := range map[string]func(image string, partition int64) *rig.Object{
		"a resize": func(image string, partition int64) *rig.Object { return partitioned("2Gi", image, partition) },
		"a recreate": func(image string, partition int64) *rig.Object {
			return rig.With(rig.Set(partitioned("1Gi", image, partition), "spec.serviceName", "other"), "recreate=orphan")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, growing, restarting)
			var asked []string
			c.Options.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
				asked = append(asked, fmt.Sprint(change.Diff))
				return report.Status{Done: true}, nil
			}
			inCanary(c, partitioned("1Gi", "db:1", 1), partitioned("1Gi", "db:2", 1))
			dropped, later := rig.Service("dropped"), rig.ConfigMap("later", "wave=1")
			settled(c, always, partitioned("1Gi", "db:2", 1), dropped)
			old, sizes := c.Get(database("")), map[string]string{"a resize": "[2Gi 2Gi]", "a recreate": "[1Gi 1Gi]"}[name]
			waits := says("replacement put off: StatefulSet.apps " + c.NS + "/db (a rollout is under way)")

			db := rig.Set(change("db:2", 1), "metadata.labels.new", "yes")
			preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(db), c.Options)
			rig.Must(t, errors.Join(err, equal(entryOf(preview, db).Action, report.Configured), equal(c.ClaimSizes(), "[1Gi 1Gi]")))
			rig.WantText(t, entryOf(preview, db).PutOff, "rollout")
			asked = nil
			res := settled(c, waits, db, later)
			rig.Must(t, equal(len(slices.Compact(slices.Sorted(slices.Values(asked)))), len(asked)))
			rig.Must(t, errors.Join(equal(res.Condition().Reason, "Ready"), equal(c.ClaimSizes(), sizes)))
			c.WantField(db, "metadata.labels.new", "yes")
			c.Want(rig.Gone, dropped)
			c.Want(rig.Intact, later)
			wantNoLookAtClaims(c, db, later)

			evicted := c.Get(pod("db-0"))
			c.Delete(evicted)
			settled(c, func(res result) error {
				now := c.Find(evicted)
				return errors.Join(waits(res), equal(now != nil && now.GetUID() != evicted.GetUID(), true))
			}, db, later)
			rig.Must(t, equal([]any{imageOf(c, "db-0"), c.Get(db).GetUID()}, []any{"db:1", old.GetUID()}))

			settled(c, func(res result) error { return equal(entryOf(res, db).PutOff, "") }, change("db:2", 0), later)
			rig.Must(t, equal([]any{imageOf(c, "db-0"), c.Get(db).GetUID() == old.GetUID()}, []any{"db:2", false}))
		})
	}
}

func TestARecreateDoesNotPassOverAPartition(t *testing.T) {
	c := kitrig.New(t)
	next := rig.With(rig.Set(partitioned("1Gi", "db:2", 1), "spec.serviceName", "other"), "recreate=orphan")
	inCanary(c, partitioned("1Gi", "db:1", 1), next)
	settled(c, says("a rollout is under way"), next)
	rig.Must(t, equal(imageOf(c, "db-0"), "db:1"))
	c.WantField(next, "spec.serviceName", "db")

	// Pods could not start from a template that mounts a claim which only the successor makes.
	second := rig.Field(rig.Database("db", "1Gi"), "spec.volumeClaimTemplates").([]any)[0].(map[string]any)
	second["metadata"] = map[string]any{"name": "logs"}
	more := rig.Set(next, "spec.volumeClaimTemplates", append(rig.Field(next, "spec.volumeClaimTemplates").([]any), second))
	more = rig.Set(more, "spec.template.spec", rig.YAML(`containers: [{name: db, image: "db:2", volumeMounts: [{name: logs, mountPath: /logs}]}]`).Object)
	template := rig.Field(c.Get(next), "spec.template")
	res := c.Until(serving(c, more), says("its new Pod template waits"))
	rig.Must(t, errors.Join(equal(res.Done(), false), equal(rig.Field(c.Get(next), "spec.template"), template)))
}

func TestAClaimThatIsMadeWhileAReplacementWaitsGrowsToo(t *testing.T) {
	c := inCanary(kitrig.New(t, growing, noWait), partitioned("1Gi", "db:1", 1), partitioned("1Gi", "db:2", 1))
	settled(c, says("put off"), partitioned("2Gi", "db:2", 1))
	three := rig.Set(partitioned("2Gi", "db:2", 1), "spec.replicas", int64(3))
	res := c.Until(c.Syncing(three), says("data-db-2 is bound"))
	rig.Must(t, equal(res.Done(), false))
	// The wait for the claim holds no change, which may be what its Pod needs.
	labelled := rig.Set(three, "metadata.labels.new", "yes")
	c.Until(c.Syncing(labelled), func(result) error { return equal(c.Get(three).GetLabels()["new"], "yes") })
	settled(c, says("put off"), labelled)
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi 2Gi]"))
}

// inject has a webhook on loopback annotate the Pod template of each StatefulSet in the namespace. It returns the configuration.
func inject(c *kitrig.Case, operations string) *rig.Object {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var msg admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&msg); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		msg.Response = &admissionv1.AdmissionResponse{UID: msg.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"injected": "yes"}}]`)}
		_ = json.NewEncoder(w).Encode(msg) // the API server reports a broken reply
	}))
	c.T.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	config := c.Create(rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: test.reconcilekit.io, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30, clientConfig: {url: %q, caBundle: %q},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [%[4]s]}]}]}`,
		c.NS, server.URL, base64.StdEncoding.EncodeToString(ca), operations))
	if strings.Contains(operations, "CREATE") {
		awaitInjection(c, "yes")
		return config
	}
	rig.Eventually(c.T, func() error {
		probe := c.Placed(database(""))
		err := c.Client.Patch(c.T.Context(), probe, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
		return errors.Join(err, equal(rig.Field(probe, "spec.template.metadata.annotations.injected"), "yes"))
	})
	return config
}

func awaitInjection(c *kitrig.Case, want any) {
	rig.Eventually(c.T, func() error {
		probe := c.Placed(rig.StatefulSet("probe"))
		err := c.Client.Create(c.T.Context(), probe, client.DryRunAll)
		return errors.Join(err, equal(rig.Field(probe, "spec.template.metadata.annotations.injected"), want))
	})
}

func TestAReplacementWaitsWhileAdmissionWouldChangeItsTemplate(t *testing.T) {
	small, large := rig.Database("db", "1Gi"), rig.Database("db", "2Gi")
	for name, test := range map[string]struct {
		operations, sizes string
		desired           *rig.Object
		fullQuota         bool
	}{
		"on create":          {"CREATE", "[2Gi 2Gi]", large, false},
		"on update too":      {"CREATE, UPDATE", "[2Gi 2Gi]", large, false},
		"in updates only":    {"UPDATE", "[2Gi 2Gi]", large, false},
		"under a full quota": {"CREATE, UPDATE", "[2Gi 2Gi]", large, true},
		"a recreate":         {"CREATE", "[1Gi 1Gi]", rig.With(rig.Set(small, "spec.serviceName", "other"), "recreate=orphan"), false},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, growing)
			settled(c, always, small)
			old, running := c.Get(small), c.PodsAndClaims()
			webhook := inject(c, test.operations)
			if test.fullQuota {
				fillQuota(c)
			}
			settled(c, says("admission would change its Pod template in metadata.annotations"), test.desired)
			wantNoLookAtClaims(c, test.desired)
			rig.Must(t, errors.Join(equal(c.ClaimSizes(), test.sizes), equal(c.Get(small).GetUID(), old.GetUID())))
			c.WantField(small, "spec.template.metadata.annotations", nil)
			if test.operations == "CREATE" {
				c.Delete(webhook)
				awaitInjection(c, nil)
				c.Restart()
				settled(c, always, test.desired)
				rig.Must(t, equal(c.Get(small).GetUID() == old.GetUID(), false))
			}
			rig.Must(t, equal(c.PodsAndClaims(), running))
		})
	}
}

// forbid refuses each list of the resource, as a Role without it would.
func forbid(resource string) kitrig.Fault {
	return func(req clustertest.Request, _ func() error) error {
		if req.Verb == "list" && req.Resource == resource {
			return apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", errors.New("no Role allows it"))
		}
		return nil
	}
}

func TestUnderAFullQuotaAReplacementWaitsUnlessNothingCanMutateIt(t *testing.T) {
	small, large := rig.Database("db", "1Gi"), rig.Database("db", "2Gi")
	for _, name := range []string{"a resize", "a recreate", "no right to look"} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, growing)
			settled(c, always, small)
			old, running := c.Get(small), c.PodsAndClaims()
			webhook, quota := inject(c, "CREATE"), fillQuota(c)
			desired, sizes, why := large, "[2Gi 2Gi]", "MutatingWebhookConfiguration "+c.NS+" may change its Pod template"
			switch name {
			case "a recreate":
				// With all the server's defaults, its template is the live one to the letter.
				desired = rig.Set(rig.Set(small, "spec.serviceName", "other"), "spec.template", rig.Field(old, "spec.template"))
				desired, sizes = rig.With(desired, "recreate=orphan"), "[1Gi 1Gi]"
			case "no right to look":
				c.Inject(forbid("mutatingwebhookconfigurations"))
				why = "the operator may not list the kind MutatingWebhookConfiguration"
			}
			settled(c, says("its ResourceQuota has no room for a dry run, and "+why), desired)
			rig.Must(t, errors.Join(equal(c.ClaimSizes(), sizes), equal(c.Get(small).GetUID(), old.GetUID())))
			if name != "a resize" {
				return
			}

			// A webhook for other namespaces is no obstacle.
			c.PatchStatus(quota, `status: {used: {count/statefulsets.apps: 0}}`)
			c.Edit(webhook, func(live *rig.Object) {
				rig.Field(live, "webhooks").([]any)[0].(map[string]any)["namespaceSelector"] = rig.YAML(`matchLabels: {injected: "yes"}`).Object
			})
			awaitInjection(c, nil)
			c.Delete(quota)
			quota = fillQuota(c)
			c.Restart()
			c.Until(c.Syncing(desired), says("once its ResourceQuota has room"))
			c.PatchStatus(quota, `status: {used: {count/statefulsets.apps: 0}}`)
			settled(c, always, desired)
			rig.Must(t, errors.Join(hasSize(c, "2Gi"), equal(c.PodsAndClaims(), running)))
		})
	}
}
