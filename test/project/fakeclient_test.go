package project

import (
	"slices"
	"testing"
)

func TestTheFakeClientsWrapperLinksNoEnvtest(t *testing.T) {
	if slices.Contains(linked(t, "clustertest/fakeclient"), "sigs.k8s.io/controller-runtime/pkg/envtest") {
		t.Error("importing clustertest/fakeclient links envtest")
	}
}
