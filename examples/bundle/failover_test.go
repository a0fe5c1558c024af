package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// replicas are two operators under leader election.
type replicas struct {
	user
	all [2]*process
	// flags give the lease's duration, and what to serve.
	flags []string
}

// keepUp replaces a replica that has ended, as a Deployment would. On a loaded
// machine a leader may also lose its short lease, and end by itself.
func (r *replicas) keepUp() {
	for i, p := range r.all {
		if p == nil || !p.running() {
			r.all[i] = launch(r.Hands, serviceAccount, append([]string{"-leader-elect", "-leader-elect-namespace", "bundle-system"}, r.flags...)...)
		}
	}
}

// until keeps both replicas up until the objects are in the state.
func (r *replicas) until(state string, objs ...*rig.Object) {
	r.T.Helper()
	rig.Eventually(r.T, func() error {
		r.keepUp()
		return r.Are(state, objs...)
	})
}

// leader waits until both replicas stand for election and just one works.
func (r *replicas) leader() (leader *process) {
	r.T.Helper()
	rig.Eventually(r.T, func() error {
		r.keepUp()
		standing, working := 0, 0
		for _, p := range r.all {
			log := strings.ToLower(p.log())
			standing += strings.Count(log, "attempting to acquire leader lease")
			if strings.Contains(log, "starting workers") {
				leader, working = p, working+1
			}
		}
		if standing != 2 || working != 1 {
			return fmt.Errorf("%d replicas stand for election and %d work", standing, working)
		}
		return nil
	})
	return leader
}

func TestLeaderIsKilled(t *testing.T) {
	r := &replicas{user: newUser(t)}
	r.flags = []string{"-leader-elect-lease-duration", "4s", "-namespace", r.NS}
	// A name starts with its wave. Waves 1 and 3 are wide, so that a kill is likely to land among their writes.
	first, gate, last := rig.ConfigMap("0"), rig.Deployment("gate", "wave=2"), rig.ConfigMap("4", "wave=4")
	configMaps := []*rig.Object{first, last}
	for i := range 80 {
		wave := 1 + i%2*2
		configMaps = append(configMaps, rig.ConfigMap(fmt.Sprintf("%d-%d", wave, i), fmt.Sprintf("wave=%d", wave)))
	}
	byWave := func(a, b string) int { return int(a[0]) - int(b[0]) }
	bystander := r.Create(rig.ConfigMap("bystander"))
	next := r.journal()

	leader := r.leader()
	r.declare("", append(configMaps, gate)...)
	created := next(watch.Added, 2)
	leader.kill()
	r.until(rig.Intact, gate)
	r.await("Progressing", "/gate")
	r.Want(rig.Gone, rig.ConfigMap("3-1"), last)
	r.MarkReady(gate)
	r.until(rig.Intact, last)
	if created = append(created, next(watch.Added, len(configMaps)-2)...); !slices.IsSortedFunc(created, byWave) {
		t.Fatalf("created out of order: %v", created)
	}

	r.Hold(gate)
	leader = r.leader()
	r.Delete(shop)
	deleted := next(watch.Deleted, 2)
	leader.kill()
	r.until(rig.Terminating, gate)
	r.await("Deleting", "/gate")
	r.Want(rig.Intact, first, rig.ConfigMap("1-0"))
	r.Unhold(gate)
	r.until(rig.Gone, shop)
	deleted = append(deleted, next(watch.Deleted, len(configMaps)-2)...)
	if slices.Reverse(deleted); !slices.IsSortedFunc(deleted, byWave) {
		t.Fatalf("deleted out of order; from last to first: %v", deleted)
	}
	r.Want(rig.Gone, append(configMaps, gate)...)
	r.Want(rig.Intact, bystander)
}

func TestAPIServerRestarts(t *testing.T) {
	t.Parallel()
	cluster, err := startCluster()
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, cluster.Stop()) })
	r := &replicas{user: user{&rig.Hands{T: t, Cluster: cluster, Client: cluster.Client(), NS: cluster.Namespace(t)}}}
	// The lease outlasts an outage, so the leader has to mend its watches. It serves all namespaces, as the cluster is its own.
	r.flags = []string{"-leader-elect-lease-duration", "10m"}
	leader := r.leader()

	low, gate, high := rig.ConfigMap("low"), rig.Deployment("gate", "wave=1"), rig.Service("high", "wave=2")
	r.declare("", low, gate, high)
	r.await("Progressing", "/gate")
	rig.Must(t, cluster.RestartAPIServer(t.Context()))

	// The first edit is likely to precede the operator's new watches, and the second cannot.
	r.Delete(low)
	r.awaitState(rig.Intact, low)
	r.wantRepair(low)
	r.Want(rig.Gone, high)
	r.MarkReady(gate)
	r.await("Ready")

	r.Hold(high)
	r.Delete(shop)
	r.await("Deleting", "/high")
	rig.Must(t, cluster.RestartAPIServer(t.Context()))
	r.Want(rig.Intact, low, gate)
	r.Unhold(high)
	r.awaitState(rig.Gone, shop, low, gate, high)
	if r.leader() != leader {
		t.Error("the leader did not outlast the outages")
	}
}
