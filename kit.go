package reconcilekit

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/away"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/kit/finish"
	"github.com/reconcilekit/reconcilekit/internal/kit/orphans"
	"github.com/reconcilekit/reconcilekit/internal/kit/store"
	"github.com/reconcilekit/reconcilekit/internal/kit/telemetry"
	"github.com/reconcilekit/reconcilekit/internal/kit/tracked"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Annotations that a desired object may carry, beside those of applyset, waves and prune.
const (
	// RecreateAnnotation overrides Options.Recreate. It is "true", "false", or
	// "orphan" to leave a workload's Pods running.
	RecreateAnnotation = "reconcilekit.io/recreate"
	// RunOnceAnnotation set to "true" runs a Job once for each change of its spec.
	// That is the default for a Job with a TTL or a Helm or Argo CD hook annotation.
	RunOnceAnnotation = "reconcilekit.io/run-once"
	// GenerateAnnotation on a Secret, with any value, has Options.Generate make its
	// data. If the Secret or a key is lost, it is made again only under another value.
	GenerateAnnotation = "reconcilekit.io/generate"
	// ManagedKeysAnnotation on a Secret with [GenerateAnnotation] lists, with commas,
	// the keys that follow the desired Secret. Every other key stays as it is.
	ManagedKeysAnnotation = "generate.reconcilekit.io/managed-keys"
)

// Config is what stays the same for all parents of a [Kit].
type Config struct {
	// Set names the set, so that several Kits can share a parent. It is a DNS label.
	Set string
	// Remote puts the members in another cluster than the parent.
	Remote *applyset.Remote
	// Namespaces, if any, are the only ones of the members' cluster that may hold a member or an
	// input. Before it deletes a CRD or a PersistentVolume, the Kit still looks for their users in all.
	Namespaces []string
	// Concurrency bounds the applies in flight in one call. 0 means 16.
	Concurrency int
	// Checks replace the built-in readiness of their kinds. They run
	// concurrently, when an object changes or after the delay that they ask for.
	Checks waves.Checks
	// Events records changes and failures as Kubernetes Events on the parent.
	Events bool
	// Metrics is where to register metrics, such as controller-runtime's metrics.Registry.
	Metrics prometheus.Registerer
}

// Options tune one call. The zero value is the careful one.
type Options struct {
	// Apply.BeforeChange is also asked before a restart or a resize.
	Apply applyset.Options
	Order waves.Options
	Prune prune.Options

	// Recreate deletes and creates a member whose change the server refuses as
	// an update but accepts as a new object.
	Recreate bool
	// PruneFirst deletes dropped members before anything changes, for a renamed
	// object that needs its predecessor's port or volume.
	PruneFirst bool
	// PruneWhenApplied prunes as soon as every desired object is applied in its
	// current form. Readiness still gates the waves, and the Ready condition.
	// It has no effect with PruneFirst.
	PruneWhenApplied bool
	// RestartOnChange rolls a Deployment, StatefulSet or DaemonSet when the data that
	// it takes from a ConfigMap or Secret changes. Turning it on or off rolls nothing.
	RestartOnChange bool
	// GrowVolumes expands a StatefulSet's claims when its claim template asks for
	// more, and replaces the StatefulSet with its Pods left running.
	GrowVolumes bool
	// Incomplete says that more objects are yet to be rendered. Sync applies
	// these, but neither prunes nor reports Ready, and forgets nothing about the others.
	Incomplete bool
	// Collect leaves the teardown to the garbage collector: members get an ownerRef,
	// and the parent no finalizer, so it can be deleted while the operator is down. A
	// member that is kept gets no ownerRef, and one that cannot have one is refused.
	// The parent is still held during a resize, and until all ownerRefs are right.
	Collect bool
	// Paused stops Sync and Teardown from touching any member.
	Paused bool
	// Generate returns the data for a Secret with [GenerateAnnotation]. It may be called again if the
	// write fails, and for several Secrets at once. If the annotation's value changes, it is given the
	// live Secret, unstructured, and only the keys that are missing or empty there are written.
	Generate func(ctx context.Context, secret client.Object) (map[string][]byte, error)
}

// Kit syncs and tears down one set for each parent. It is safe for concurrent
// use on different parents.
type Kit struct {
	name    string
	setName string
	// home is nil without a manager.
	home     cluster.Cluster
	tracker  *applyset.Tracker
	checks   waves.Checks
	reporter *telemetry.Reporter
	orphans  *orphans.Watch
	backups  store.Backups
	finisher *finish.Finisher
	inputs   tracked.Inputs
	grower   *workloads.Grower
	keeper   *away.Keeper
	// namespaces is Config.Namespaces.
	namespaces []string
	// parents and members never read from a cache. They differ only for a remote set.
	parents, members client.Client
	remote           bool
	// kubectlsSet is true for the set that the KEP's keys on a parent describe.
	kubectlsSet bool
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
}

// New returns a Kit for parents in c, which is a manager or, for a program
// without one, comes from cluster.New. name is the field manager. It is stored on
// parents and members; to change it, use applyset.Takeover.
//
// Writes go through c's client, with its dry run, wrappers and rate limit. Reads are never from its cache.
func New(c cluster.Cluster, name string, config Config) (*Kit, error) {
	k := &Kit{home: c}
	var err error
	if k.tracker, err = applyset.New(c, name, k.trackerConfig(config)); err != nil {
		return nil, err
	}
	if k.parents, err = direct.Client(c, name); err != nil {
		return nil, err
	}
	var remote cluster.Cluster
	if config.Remote != nil {
		remote = config.Remote.Cluster
	}
	if k.inputs, err = tracked.New(c, remote, config.Namespaces); err != nil {
		return nil, err
	}
	return k.complete(name, config)
}

// NewWithClient is [New] without a manager, as in a unit test. It writes through
// c, finds kinds with c's RESTMapper, and reads through reader, which must not be
// a cache. It has no [Kit.Source] and no Events, so prefer [New] outside tests.
func NewWithClient(c client.Client, reader client.Reader, name string, config Config) (*Kit, error) {
	if config.Events {
		return nil, errors.New("reconcilekit: Config.Events needs a manager; use New, not NewWithClient")
	}
	k := &Kit{}
	var err error
	if k.tracker, err = applyset.NewWithClient(c, reader, name, k.trackerConfig(config)); err != nil {
		return nil, err
	}
	k.parents = direct.Join(c, reader, name)
	return k.complete(name, config)
}

func (k *Kit) trackerConfig(config Config) applyset.Config {
	return applyset.Config{
		Set:         config.Set,
		Remote:      config.Remote,
		Namespaces:  config.Namespaces,
		Concurrency: config.Concurrency,
		Ready:       k.ready,
	}
}

// complete fills in what is the same with a manager and without.
func (k *Kit) complete(name string, config Config) (_ *Kit, err error) {
	k.name, k.setName, k.namespaces = name, config.Set, slices.Clone(config.Namespaces)
	k.remote, k.kubectlsSet = config.Remote != nil, config.Set == "" && config.Remote == nil
	k.orphans, k.backups, k.finisher = orphans.New(), perparent.New[string](), finish.New(k.parents)
	k.life, k.end = context.WithCancel(context.Background())
	k.members, k.grower = k.parents, &workloads.Grower{Client: k.parents, Name: name, Set: config.Set}
	if k.remote {
		if k.members, err = direct.Client(config.Remote.Cluster, name); err != nil {
			return nil, err
		}
		k.grower.Client, k.grower.Parents = k.members, k.parents
	}
	k.keeper = away.NewKeeper(k.members, k.parents, name, keys.Handover(config.Set))
	k.checks = config.Checks.WithStorageClasses(k.members)
	var recorder events.EventRecorder
	if config.Events {
		recorder = k.home.GetEventRecorder(telemetry.Controller(name))
	}
	if k.reporter, err = telemetry.New(name, config.Set, recorder, config.Metrics); err != nil {
		return nil, err
	}
	return k, nil
}

// Close ends the Kit's watches and goroutines, as when its remote cluster is
// removed. It changes nothing on any cluster. A Kit that lives as long as its manager needs no Close.
func (k *Kit) Close() { k.end() }

// ID returns the ID of parent's set, as needed for applyset.Takeover's Sets.
func (k *Kit) ID(parent client.Object) (string, error) { return k.tracker.ID(parent) }

// ready exists because the tracker is made before the checks have a client.
func (k *Kit) ready(ctx context.Context, live *unstructured.Unstructured) (report.Status, error) {
	return k.checks.Ready(ctx, live)
}
