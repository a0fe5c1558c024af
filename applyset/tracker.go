// Package applyset applies a parent's members and tracks them on the cluster, as
// a KEP-3659 ApplySet with kubectl's ID, labels and annotations.
//
// Prefer a reconcilekit.Kit, which is built on this package, unless you need steps of
// your own between the Kit's. For children that an ownerRef can track, package apply may be enough.
//
// Make one [Tracker] for a controller. In each reconcile, [Tracker.Open] the
// parent's [Set] with all desired objects, [Set.Apply] them in as many steps as
// you like, and hand what [Set.Dropped] returns to package prune. The parent's record
// is widened before a member is written, and narrowed only after a live list shows a kind empty.
//
// With [Tracker.Source] in the controller, a member that has not changed costs no
// request. Without it, everything works from live reads, and a little is
// cached about the 1,024 parents that were opened last.
//
// The usual mistake is to open the set with only some of the desired objects and
// then call Dropped, which returns all the others. Set Options.Incomplete for that.
package applyset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/memory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/takeover"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Tracker opens sets. It is safe for concurrent use on different parents.
type Tracker struct {
	name   string
	config Config
	// home is nil without a manager.
	home    cluster.Cluster
	parents client.Client
	// api and scheme are of the members' cluster.
	api    kube.API
	scheme *runtime.Scheme
	hasher body.Hasher
	memory *memory.Memory
	strays takeover.Strays
	// controllers has a controller for each GroupKind of parent.
	controllers sync.Map
}

// New returns a Tracker for parents in c, which is a manager or comes from
// cluster.New. name is the field manager and the KEP's tooling name. It is stored
// on parents and members; to change it, use [Takeover].
//
// Writes go through c's client, with its dry run, wrappers and rate limit.
func New(c cluster.Cluster, name string, config Config) (*Tracker, error) {
	if c == nil {
		return nil, errors.New("applyset: New needs a cluster")
	}
	parents, err := direct.Client(c, name)
	if err != nil {
		return nil, err
	}
	return newTracker(c, parents, name, config)
}

// NewWithClient is [New] without a manager, as in a unit test. It writes through
// c, finds kinds with c's RESTMapper, and reads through reader, which must not be
// a cache. It has no [Tracker.Source].
func NewWithClient(c client.Client, reader client.Reader, name string, config Config) (*Tracker, error) {
	if c == nil || reader == nil {
		return nil, errors.New("applyset: NewWithClient needs a client and a reader")
	}
	return newTracker(nil, direct.Join(c, reader, name), name, config)
}

func newTracker(home cluster.Cluster, parents client.Client, name string, config Config) (_ *Tracker, err error) {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return nil, fmt.Errorf("applyset: the name %q must be a label value, such as my-operator", name)
	}
	if problems := validation.IsDNS1123Label(config.Set); config.Set != "" && len(problems) > 0 {
		return nil, fmt.Errorf("applyset: the set name %q: %s", config.Set, strings.Join(problems, "; "))
	}
	if config.Concurrency < 0 {
		return nil, errors.New("applyset: Concurrency must not be negative")
	}
	if i := slices.IndexFunc(config.Namespaces, func(name string) bool { return !record.IsNamespace(name) }); i >= 0 {
		return nil, fmt.Errorf("applyset: Namespaces has %q, which is no namespace's name", config.Namespaces[i])
	}
	config.Concurrency, config.Namespaces = cmp.Or(config.Concurrency, 16), slices.Clone(config.Namespaces)
	target, writer := home, parents
	if r := config.Remote; r != nil {
		if r.Cluster == nil || r.Origin == "" || r.Target == "" {
			return nil, errors.New("applyset: Remote needs a Cluster, an Origin and a Target")
		}
		target = r.Cluster
		if writer, err = direct.Client(target, name); err != nil {
			return nil, err
		}
	}
	t := &Tracker{name: name, config: config, home: home, parents: parents, scheme: writer.Scheme(), hasher: body.NewHasher()}
	if target == nil {
		t.api = kube.ForClient(writer, config.Namespaces)
	} else if t.api, err = kube.ForCluster(target, writer, config.Namespaces); err != nil {
		return nil, err
	}
	t.memory = memory.New(t.api, &watch.Pool{API: t.api, Manager: name, Limits: watch.DefaultLimits, Wake: t.wake, Summarise: t.summarise})
	return t, nil
}

// summarise returns nil for a member of another Tracker's set.
func (t *Tracker) summarise(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) *cache.Summary {
	marker := keys.ReadMarker(live)
	if marker.Set != t.id(marker.Parent) || t.controllerOf(marker.Parent) == nil {
		return nil
	}
	return notes.Summarise(ctx, t.hasher, t.name, t.config.Ready, ref, live)
}

// ID returns the ID of parent's set, which is the value of the
// applyset.kubernetes.io/part-of label on its members.
// parent needs only its type, namespace and name.
func (t *Tracker) ID(parent client.Object) (string, error) {
	ref, _, err := object.Identify(parent, t.parents.Scheme())
	if err != nil {
		return "", err
	}
	return t.id(ref), nil
}

func (t *Tracker) id(parent report.Ref) string { return keys.SetID(parent, t.suffix()) }

// suffix sets this Tracker's IDs apart. No name can hold a slash, so they never meet one of kubectl's.
func (t *Tracker) suffix() string {
	switch remote := t.config.Remote; {
	case remote != nil:
		return "/" + t.config.Set + "/" + remote.Origin
	case t.config.Set != "":
		return "/" + t.config.Set
	}
	return ""
}
