package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestConform(t *testing.T) {
	store := remote.NewServer()
	server := httptest.NewServer(store)
	defer server.Close()
	sample := exampletest.Read(t, "config/sample.yaml")
	clustertest.Conform(t, rig.Cluster(), clustertest.Operator{
		Setup:   func(mgr ctrl.Manager) error { return setup(mgr, remote.Client{URL: server.URL}) },
		Parent:  sample[0],
		Given:   sample[1:],
		Changes: []clustertest.Change{{Name: "allow egress", Patch: `spec: {allowEgress: true}`}},
		External: func(ctx context.Context, namespace string) (map[string]string, error) {
			reply := httptest.NewRecorder()
			store.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			var all map[string]json.RawMessage
			err := json.Unmarshal(reply.Body.Bytes(), &all)
			ours := map[string]string{}
			for path, content := range all {
				if name, ok := strings.CutPrefix(path, "/meshes/"+namespace+"."); ok {
					ours[name] = string(content)
				}
			}
			return ours, err
		},
		Strict:  true,
		Samples: exampletest.Samples(),
		Skip:    exampletest.Skip(),
	})
}
