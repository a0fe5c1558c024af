package members

import (
	"cmp"
	"errors"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Type is what the desired objects of one kind and version share during one pass.
type Type struct {
	GVK      schema.GroupVersionKind
	Resource kube.Resource
	// Unresolved is why Resource is not known.
	Unresolved error

	// crdDue means that a desired CRD is to bring this kind and version.
	crdDue bool
	// optional means that the kind may be absent, and absence whether it is.
	optional bool
	absence  absence
	// ignored is from Options.IgnoreFields.
	ignored []fields.Path
	// salt is the hash of the version and of the options that shape what is applied.
	salt uint64
}

// Member is one desired object during one pass, a shared or external one included.
// Each pass makes one for every object, so it should stay small.
type Member struct {
	*Type
	cache.State
	Object client.Object
	// Err stops it from being applied in this pass.
	Err error
	// Hash identifies Object and the options within this process.
	Hash      uint64
	Ownership decide.Ownership
	Paused    bool
	// AtRest means that it was there in its desired form when the pass began. It is known only for a workload.
	AtRest bool
	// Protected is set once this pass has written to it in order to protect it.
	Protected bool

	// Index is nil if no watch reports on it.
	Index *cache.Index
	// Listed is the live object if a list has just brought it, and it needs work.
	Listed *unstructured.Unstructured
	// Form is there from [List.Prepare], which an idle pass never reaches, until [Member.DropForm].
	Form *converge.Form
	// digest outlasts the form.
	digest string
}

func (m *Member) readAnnotations() {
	ownership, errOwnership := converge.OwnershipOf(m.Object)
	paused, errPaused := object.Flag(m.Object, keys.Paused, false)
	m.Ownership, m.Paused = ownership, paused
	if err := cmp.Or(errOwnership, errPaused); err != nil {
		m.Err = fail.Permanent(m.Ref, "%w", err)
	}
}

// AwaitsCRD reports whether all that it lacks is a kind that a desired CRD brings, or that is optional.
func (m *Member) AwaitsCRD() bool {
	return (m.crdDue || m.absence != notAbsent) && errors.Is(m.Err, kube.ErrNotServed)
}

// DropForm frees the copy of the object's content.
func (m *Member) DropForm() {
	if m.Form != nil {
		m.digest, m.Form = m.Form.Digest, nil
	}
}

// States returns the cache's state of each member, for the cache to fill in.
func States(all []*Member) iter.Seq[*cache.State] {
	return func(yield func(*cache.State) bool) {
		for _, m := range all {
			if !yield(&m.State) {
				return
			}
		}
	}
}
