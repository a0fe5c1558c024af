// Package rig is what the library's own tests share: one control plane for each
// test binary, small objects, and a Kit whose requests are recorded.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// shared is the test binary's control plane.
var shared struct {
	start   func() (*clustertest.Cluster, error)
	once    sync.Once
	cluster *clustertest.Cluster
}

// Cluster returns the test binary's control plane, and starts it at the first call.
// If it cannot be started, the binary fails.
func Cluster() *clustertest.Cluster {
	shared.once.Do(func() {
		if shared.start == nil {
			exitOn(errors.New("rig.Cluster needs a TestMain that calls rig.Main"))
		}
		var err error
		shared.cluster, err = shared.start()
		exitOn(err)
	})
	return shared.cluster
}

// Main is a TestMain whose control plane has the App and Widget kinds.
func Main(m *testing.M, apiServerFlags ...string) {
	MainWith(m, func() (*clustertest.Cluster, error) { return Start(apiServerFlags...) })
}

// MainWith is a TestMain whose control plane comes from start, if a test calls [Cluster].
func MainWith(m *testing.M, start func() (*clustertest.Cluster, error)) {
	log.SetLogger(logr.Discard())
	shared.start = start
	code := m.Run()
	if shared.cluster != nil {
		exitOn(shared.cluster.Stop())
	}
	os.Exit(code)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Start runs a control plane with the App and Widget kinds, which the caller must stop.
func Start(apiServerFlags ...string) (*clustertest.Cluster, error) {
	return clustertest.Start(context.Background(), clustertest.Options{CRDs: crds(), APIServerFlags: apiServerFlags})
}

func crds() []string {
	_, here, _, _ := runtime.Caller(0)
	return []string{filepath.Join(filepath.Dir(here), "crds.yaml")}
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
