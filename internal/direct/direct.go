// Package direct makes clients that never read from a cache.
package direct

import (
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// Config returns the cluster's configuration. An unset rate limit means none, as
// in controller-runtime's GetConfig: our concurrency is bounded anyway.
// Warnings are dropped, since a webhook's warning may quote a Secret.
func Config(c cluster.Cluster) *rest.Config {
	cfg := rest.CopyConfig(c.GetConfig())
	if cfg.QPS == 0 {
		cfg.QPS = -1
	}
	cfg.WarningHandler, cfg.WarningHandlerWithContext = nil, rest.NoWarnings{}
	return cfg
}

// Marker returns the field manager for patches that stand in for an apply. The
// next apply takes its fields over, and drops those that are not desired.
func Marker(name string) string { return name + "-marker" }

// Client returns a client that shares the cluster's connections and scheme. It
// writes under a manager of its own, since what it writes must outlast any apply:
// a parent may itself be a member.
func Client(c cluster.Cluster, name string) (client.Client, error) {
	live, err := client.New(Config(c), client.Options{HTTPClient: c.GetHTTPClient(), Scheme: c.GetScheme(), Mapper: c.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	return client.WithFieldOwner(live, name+"-applyset"), nil
}
