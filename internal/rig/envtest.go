package rig

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Envtest runs a plain envtest, as a user's suite does, until the test ends.
func Envtest(t testing.TB, crds ...string) *rest.Config {
	t.Helper()
	cache, err := os.UserCacheDir()
	Must(t, err)
	env := &envtest.Environment{
		BinaryAssetsDirectory:    filepath.Join(cache, "reconcilekit", "kubernetes", "default"),
		UseExistingCluster:       ptr.To(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{Paths: crds, ErrorIfPathMissing: true, MaxTime: 2 * time.Minute},
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	cfg, err := env.Start()
	t.Cleanup(func() {
		if err := env.Stop(); err != nil {
			t.Error(err)
		}
	})
	Must(t, err)
	return cfg
}
