package rig

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// MainWithControllers is Main with more of kube-controller-manager's controllers,
// and the StorageClasses "elastic", which can expand, and "rigid".
func MainWithControllers(m *testing.M, controllers ...string) {
	MainWith(m, func() (*clustertest.Cluster, error) {
		ctx := context.Background()
		c, err := clustertest.Start(ctx, clustertest.Options{CRDs: crds(), Controllers: controllers})
		if err != nil {
			return nil, err
		}
		for name, expands := range map[string]bool{"elastic": true, "rigid": false} {
			class := YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass,
  metadata: {name: %s}, provisioner: example.com/none, allowVolumeExpansion: %t}`, name, expands)
			if err := c.Client().Create(ctx, class); err != nil {
				return nil, errors.Join(err, c.Stop())
			}
		}
		return c, nil
	})
}

// Database is a StatefulSet of two Pods, each with a claim "data" of the class "elastic".
func Database(name, size string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s},
  spec: {replicas: 2, serviceName: db, podManagementPolicy: Parallel,
  selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: db, image: "db:1"}]}},
  volumeClaimTemplates: [{metadata: {name: data},
    spec: {storageClassName: elastic, accessModes: [ReadWriteOnce], resources: {requests: {storage: %q}}}}]}}`,
		name, size), annotations...)
}

// All lists the objects of a core kind in NS.
func (h *Hands) All(kind string) []Object {
	h.T.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind(kind + "List")
	Must(h.T, h.Client.List(h.T.Context(), list, client.InNamespace(h.NS)))
	return list.Items
}

// RunPods waits until the controllers have made n Pods in NS, binds all claims and
// makes the Pods ready. It returns the UIDs of both, by kind and name.
func (h *Hands) RunPods(n int) map[string]types.UID {
	h.T.Helper()
	Eventually(h.T, func() error {
		if got := len(h.All("Pod")); got != n {
			return fmt.Errorf("there are %d Pods, want %d", got, n)
		}
		return nil
	})
	for _, obj := range append(h.All("PersistentVolumeClaim"), h.All("Pod")...) {
		if phase := Field(&obj, "status.phase"); phase == "Pending" {
			h.MarkReady(&obj)
		}
	}
	return h.PodsAndClaims()
}

// PodsAndClaims returns the UIDs of those in NS that are not being deleted, by kind and name.
func (h *Hands) PodsAndClaims() map[string]types.UID {
	h.T.Helper()
	all := map[string]types.UID{}
	for _, obj := range append(h.All("PersistentVolumeClaim"), h.All("Pod")...) {
		if obj.GetDeletionTimestamp() == nil {
			all[obj.GetKind()+" "+obj.GetName()] = obj.GetUID()
		}
	}
	return all
}

// ClaimSizes returns the requests of the claims in NS, in the order of their names.
func (h *Hands) ClaimSizes() string {
	h.T.Helper()
	var sizes []any
	for _, claim := range h.All("PersistentVolumeClaim") {
		sizes = append(sizes, Field(&claim, "spec.resources.requests.storage"))
	}
	return fmt.Sprint(sizes)
}
