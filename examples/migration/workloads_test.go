package main

import (
	"encoding/base64"
	"errors"
	"testing"

	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestWhatTheLaterVersionDoesForItsPods(t *testing.T) {
	h := exampletest.ApplySample(t)
	db, set, credentials := database("shop"), rig.StatefulSet("shop"), rig.Secret("shop-credentials")
	h.Create(rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none, allowVolumeExpansion: true}`, h.NS))
	h.MarkReady(h.Create(rig.Set(rig.PVC("data-shop-0"), "spec.storageClassName", h.NS)))
	defer exampletest.Start(t)()
	exampletest.Await(h, rig.Intact, set)
	password := rig.Field(h.Get(credentials), "data.password")

	// The test stands in for the StatefulSet's controller and a kubelet.
	pod := rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: shop-0, labels: {app.kubernetes.io/instance: shop},
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: shop, uid: %q, controller: true}]}, spec: {containers: [{name: db, image: "db:9"}]}}`, h.Get(set).GetUID())
	h.PatchStatus(h.Create(pod), `status: {containerStatuses: [{name: db, image: "", imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: ErrImagePull}}}]}`)
	h.PatchStatus(set, `status: {replicas: 1}`)
	exampletest.AwaitCondition(h, db, "Pod shop-0: ImagePullBackOff for db:9")
	simulated := make(chan error, 1)
	go func() { simulated <- h.Cluster.SimulateWorkloads(t.Context(), h.NS, 0) }()
	t.Cleanup(func() { rig.Must(t, <-simulated) })

	h.Patch(db, `spec: {caSecret: ca}`)
	exampletest.AwaitCondition(h, db, "Ready=True")
	h.Create(rig.YAML(`{apiVersion: v1, kind: Secret, metadata: {name: ca}, stringData: {ca.crt: trusted}}`))
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	exampletest.AwaitField(h, credentials, "data", map[string]any{"ca.crt": encoded("trusted"), "host": encoded("shop." + h.NS + ".svc"), "password": password})

	before := h.Get(set)
	h.Patch(db, `spec: {storage: 2Gi}`)
	exampletest.AwaitCondition(h, db, "Ready=True")
	rig.WantText(t, h.ClaimSizes(), "[2Gi]")
	h.Want(rig.Intact, pod)

	h.Patch(db, `spec: {holdRestarts: true, config: "a = 2"}`)
	exampletest.AwaitCondition(h, db, "spec.holdRestarts is set, and ConfigMap shop-config changed")
	h.WantField(set, "spec.template", rig.Field(before, "spec.template"))
	h.Patch(db, `spec: {holdRestarts: false}`)
	rig.Eventually(t, func() error {
		if rig.Field(h.Get(set), "spec.template.metadata.annotations") == nil {
			return errors.New("the Pods have not been restarted")
		}
		return nil
	})
	h.Delete(db)
}
