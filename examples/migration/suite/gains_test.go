package suite

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// TestWhatOnlyTheLaterVersionsDo shows that each case tells the versions apart.
func TestWhatOnlyTheLaterVersionsDo(t *testing.T) {
	withoutAKit := []string{"refuses somebody else's object", "obeys a keep marker"}
	for name, does := range map[string]func(f *fixture, reconcileOnce func() error) bool{
		"refuses somebody else's object": func(f *fixture, reconcileOnce func() error) bool {
			theirs := render.ConfigMap(f.db)
			theirs.Data["db.conf"] = "theirs"
			rig.Must(f, f.Create(f.Context(), theirs))
			return reconcileOnce() != nil && f.read(theirs) == nil && theirs.Data["db.conf"] == "theirs"
		},
		"reports a lost password": func(f *fixture, reconcileOnce func() error) bool {
			f.expect(f.controls(render.StatefulSet(f.db)))
			rig.Must(f, f.Delete(f.Context(), render.Secret(f.db)))
			return reconcileOnce() != nil && f.reports("Failed")() == nil
		},
		"keeps the password with the volumes": func(f *fixture, _ func() error) bool {
			secret := render.Secret(f.db)
			f.expect(f.controls(render.StatefulSet(f.db)))
			return f.read(secret) == nil && len(secret.OwnerReferences) == 0
		},
		"obeys a keep marker": func(f *fixture, reconcileOnce func() error) bool {
			service := render.MetricsService(f.db)
			f.expect(f.controls(service))
			f.edit(service, func() { metav1.SetMetaDataAnnotation(&service.ObjectMeta, "helm.sh/resource-policy", "keep") })
			f.edit(f.db, func() { f.db.Spec.Metrics = false })
			return reconcileOnce() == nil && f.read(service) == nil
		},
	} {
		for version, setUp := range onFake {
			t.Run(version+"/"+name, func(t *testing.T) {
				want := version == "after" || version == "small" && slices.Contains(withoutAKit, name)
				if got := does(newFake(t, setUp, interceptor.Funcs{})); got != want {
					t.Errorf("got %v", got)
				}
			})
		}
	}
}
