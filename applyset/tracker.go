// Package applyset applies a parent's members and tracks them on the cluster, as
// a KEP-3659 ApplySet with kubectl's ID, labels and annotations.
//
// Make one [Tracker] for a controller. In each reconcile, [Tracker.Open] the
// parent's [Set] with all desired objects, [Set.Apply] them in as many steps as
// you like, and hand what [Set.Dropped] returns to package prune. The parent's record
// is widened before a member is written, and narrowed only after a live list shows a kind empty.
//
// With [Tracker.Source] in the controller, a member that has not changed costs no
// request. Without it, everything works from live reads, and a little is
// remembered about each parent until [Set.Erase].
//
// The usual mistake is to open the set with only some of the desired objects
// and then call Dropped, which returns all the others.
package applyset

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Annotations that a desired object may carry.
const (
	// UpdateAnnotation, "true" or "false", overrides Options.NoUpdate.
	UpdateAnnotation = "reconcilekit.io/update"
	// IgnoreFieldsAnnotation adds to Options.IgnoreFields, as paths with commas between.
	IgnoreFieldsAnnotation = "reconcilekit.io/ignore-fields"
	// OwnershipAnnotation is "shared" for an object that is created if it is
	// missing, or "external" for one that is only waited for. Neither becomes a member.
	OwnershipAnnotation = "reconcilekit.io/ownership"
	// RevisionAnnotation is any text. When it changes, the member cannot be
	// updated and goes to Set.Replace, as after a change to an immutable field.
	RevisionAnnotation = "reconcilekit.io/revision"
	// PausedAnnotation set to "true" stops the applies to one member. It works on
	// the live object too, where it also stops package prune.
	PausedAnnotation = "reconcilekit.io/paused"
)

var (
	// ErrNotMember is the refusal of an object that exists, but outside the set.
	ErrNotMember = errors.New("it exists outside this set")
	// ErrOtherTool is the refusal of a parent whose set another tool manages.
	ErrOtherTool = errors.New("its set is managed by another tool")
)

// Config is what stays the same for all parents of a [Tracker].
type Config struct {
	// Set names the set, so that several can share a parent. It is a DNS label.
	// "" is the default set, the one that kubectl knows.
	Set string
	// Remote puts the members in another cluster than the parent.
	Remote *Remote
	// Concurrency bounds the requests in flight in one call. 0 means 16.
	Concurrency int
	// Ready judges each applied object; nil finds all ready. It is called
	// concurrently. Its answer is remembered until the object changes or its
	// RetryAfter has passed.
	Ready func(ctx context.Context, live *unstructured.Unstructured) (report.Status, error)
}

// Remote is the members' cluster. Both names are stored, so they must never change.
type Remote struct {
	Cluster cluster.Cluster
	// Origin names the parent's cluster, and Target the members'.
	Origin, Target string
}

// Options tune one pass. The zero value takes nothing that is not in the set already.
type Options struct {
	// Adopt takes in a desired object that exists, unless it is in another set
	// or has another controller.
	Adopt bool
	// Takeover names what managed the objects before.
	Takeover Takeover
	// NoUpdate creates missing members, and leaves the content of existing ones alone.
	NoUpdate bool
	// NoForce makes a conflict with another field manager an error.
	NoForce bool
	// IgnoreFields are set on creation and then left to others. A path reads like
	// spec.replicas, webhooks[*].clientConfig.caBundle,
	// spec.containers[name=app].image or metadata.annotations["a.b/c"].
	IgnoreFields map[schema.GroupKind][]string
	// OwnerRefs gives members a native reference to the parent, where that is
	// legal and they have no keep marker. A foreground deletion of the parent
	// then deletes those members at once, in no order.
	OwnerRefs bool
}

// Takeover says what to take from earlier managers. It may stay set once done.
type Takeover struct {
	// Managers are field managers whose fields become ours, so that those that
	// are not desired go. List none that is still at work.
	Managers []string
	// Tool is the tool, such as "kubectl", whose ApplySet on this parent becomes
	// ours with all its members. Its usual field managers are implied.
	Tool string
	// Kinds are searched once, when the set is first recorded, for children that
	// the parent controls by ownerRef. They become members, desired or not.
	Kinds []schema.GroupKind
	// Sets are the IDs of sets from which a desired object may be moved.
	Sets []string
}

// Tracker opens sets. It is safe for concurrent use on different parents.
type Tracker struct {
	name    string
	config  Config
	home    cluster.Cluster
	parents client.Client
	api     *api
	// scheme is that of the members' cluster.
	scheme  *runtime.Scheme
	watches *watches
	hasher  body.Hasher

	mu sync.Mutex
	// memories is keyed by set ID. Losing it costs only requests.
	memories map[string]*memory
	// queues has the controllers' queues, by the parent's kind.
	queues map[schema.GroupKind]queue
}

// New returns a Tracker for parents in c, which is a manager or comes from
// cluster.New. name is the field manager and the KEP's tooling name. It is stored
// on parents and members; to change it, use [Takeover].
func New(c cluster.Cluster, name string, config Config) (*Tracker, error) {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return nil, fmt.Errorf("applyset: the name %q must be a label value, such as my-operator", name)
	}
	if problems := validation.IsDNS1123Label(config.Set); config.Set != "" && len(problems) > 0 {
		return nil, fmt.Errorf("applyset: the set name %q: %s", config.Set, strings.Join(problems, "; "))
	}
	if c == nil || config.Concurrency < 0 {
		return nil, errors.New("applyset: New needs a cluster, and a Concurrency that is not negative")
	}
	if config.Concurrency == 0 {
		config.Concurrency = 16
	}
	target := c
	if r := config.Remote; r != nil {
		if r.Cluster == nil || r.Origin == "" || r.Target == "" {
			return nil, errors.New("applyset: Remote needs a Cluster, an Origin and a Target")
		}
		target = r.Cluster
	}
	t := &Tracker{name: name, config: config, home: c, scheme: target.GetScheme(), hasher: body.NewHasher(), memories: map[string]*memory{}, queues: map[schema.GroupKind]queue{}}
	var err error
	if t.parents, err = direct.Client(c, name); err != nil {
		return nil, err
	}
	if t.api, err = newAPI(target, name); err != nil {
		return nil, err
	}
	t.watches = newWatches(t.api, name, t.wake)
	return t, nil
}

// ID returns the ID of parent's set, which is the value of the
// applyset.kubernetes.io/part-of label on its members.
// parent needs only its type, namespace and name.
func (t *Tracker) ID(parent client.Object) (string, error) {
	ref, _, err := object.Identify(parent, t.home.GetScheme())
	if err != nil {
		return "", err
	}
	return t.id(ref), nil
}

func (t *Tracker) id(parent report.Ref) string {
	// No name can hold a slash, so these never meet one of kubectl's IDs.
	var suffix string
	if r := t.config.Remote; r != nil {
		suffix = "/" + t.config.Set + "/" + r.Origin
	} else if t.config.Set != "" {
		suffix = "/" + t.config.Set
	}
	return setID(parent, suffix)
}

func setID(parent report.Ref, suffix string) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{parent.Name, parent.Namespace, parent.Kind, parent.Group}, ".") + suffix))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}
