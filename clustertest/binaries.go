package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	etcdProgram              = "etcd"
	apiServerProgram         = "kube-apiserver"
	controllerManagerProgram = "kube-controller-manager"
)

const howToGetBinaries = `In a checkout of reconcilekit, run "make assets". From any other module, run

	bash "$(go list -m -f '{{.Dir}}' github.com/reconcilekit/reconcilekit)/hack/assets.sh"

Either installs them in your user cache, where clustertest finds them. Or set
KUBEBUILDER_ASSETS to a directory that holds all three (setup-envtest's has no
kube-controller-manager)`

// findBinaries returns the first directory that holds the whole control plane.
func findBinaries() (string, error) {
	var dirs, report []string
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		dirs = append(dirs, dir)
	} else {
		report = append(report, "KUBEBUILDER_ASSETS is not set")
	}
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = append(dirs, filepath.Join(cache, "reconcilekit", "kubernetes", "default"))
	} else {
		report = append(report, "there is no user cache: "+err.Error())
	}

	for _, dir := range dirs {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return "", fmt.Errorf("find the control plane's binaries: %w", err)
		}
		var missing []string
		for _, program := range []string{etcdProgram, apiServerProgram, controllerManagerProgram} {
			if _, err := exec.LookPath(filepath.Join(dir, program)); err != nil {
				missing = append(missing, program)
			}
		}
		if len(missing) == 0 {
			return dir, nil
		}
		report = append(report, dir+" lacks "+strings.Join(missing, ", "))
	}
	return "", fmt.Errorf("clustertest needs etcd, kube-apiserver and kube-controller-manager, but\n\t%s\n%s",
		strings.Join(report, "\n\t"), howToGetBinaries)
}
