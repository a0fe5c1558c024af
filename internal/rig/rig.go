// Package rig is what the library's own tests share: one control plane for each
// test binary, small objects, and a Kit whose requests are recorded.
package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// Cluster is the control plane that Main started.
var Cluster *clustertest.Cluster

// Main is a TestMain that runs a control plane with the App and Widget kinds.
func Main(m *testing.M, apiServerFlags ...string) {
	log.SetLogger(logr.Discard())
	var err error
	if Cluster, err = Start(apiServerFlags...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := Cluster.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Start runs one more such control plane.
func Start(apiServerFlags ...string) (*clustertest.Cluster, error) {
	_, here, _, _ := runtime.Caller(0)
	return clustertest.Start(context.Background(), clustertest.Options{
		CRDs: []string{filepath.Join(filepath.Dir(here), "crds.yaml")}, APIServerFlags: apiServerFlags})
}

// Soak reports whether tests should take their long form.
func Soak() bool { return os.Getenv("RECONCILEKIT_SOAK") != "" }

// Eventually polls until check returns nil. The deadline is far off, as it only ends a hang.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	limit := 90 * time.Second
	if d, err := time.ParseDuration(os.Getenv("RECONCILEKIT_PATIENCE")); err == nil {
		limit = d
	}
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", limit, err)
		}
		time.Sleep(pause)
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err holds all the parts.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	WantText(t, err.Error(), parts...)
}

// WantText ends the test unless text holds all the parts.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("got %q, want it to hold %q", text, part)
		}
	}
}
