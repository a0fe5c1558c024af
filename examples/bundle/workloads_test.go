package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestRestartOnChangeAndGrowVolumes(t *testing.T) {
	u := newUser(t)
	// What the README asks for, beside rbac.yaml.
	u.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: volumes}, rules: [
  {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch, delete]},
  {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, patch]}]}`))
	u.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: volumes},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: volumes}, subjects: [{kind: ServiceAccount, name: bundle-operator, namespace: bundle-system}]}`))
	u.Create(rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none, allowVolumeExpansion: true}`, u.NS))
	u.MarkReady(u.Create(rig.Set(rig.PVC("data-db-0"), "spec.storageClassName", u.NS)))
	launch(u.Hands, serviceAccount, "-namespace", u.NS)

	db := rig.Database("db", "1Gi")
	roll := func(value, size string, done func() error) {
		t.Helper()
		pod := rig.YAML(`containers: [{name: db, image: db, envFrom: [{configMapRef: {name: settings}}]}]`).Object
		u.declare("restartOnChange: true, growVolumes: true",
			rig.Set(rig.ConfigMap("settings"), "data.key", value), rig.Set(rig.Database("db", size), "spec.template.spec", pod))
		rig.Eventually(t, func() error {
			err := done()
			return errors.Join(err, u.Cluster.MarkReady(t.Context(), u.Placed(db)))
		})
		u.await("Ready")
	}
	has := func(path string) func() error {
		return func() error {
			if live := u.Find(db); live == nil || !strings.Contains(fmt.Sprint(rig.Field(live, path)), "restart.reconcilekit.io") {
				return fmt.Errorf("nothing of a restart is in %s", path)
			}
			return nil
		}
	}
	roll("a", "1Gi", has("metadata.annotations"))
	u.WantField(db, "spec.template.metadata.annotations", nil)
	roll("b", "1Gi", has("spec.template.metadata.annotations"))
	before := u.Get(db)
	roll("b", "2Gi", func() error {
		if live := u.Find(db); live == nil || live.GetUID() == before.GetUID() {
			return errors.New("the StatefulSet has not been replaced")
		}
		return nil
	})
	rig.WantText(t, u.ClaimSizes(), "[2Gi]")
	u.WantField(db, "spec.template", rig.Field(before, "spec.template"))
}
