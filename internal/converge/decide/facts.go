package decide

// Facts is all that a decision rests on.
type Facts struct {
	Turn Turn
	// ReadFirst rules out a write to an unread object. A preview needs it for its diff.
	ReadFirst bool
	// MustAsk means that the caller has a say, and has yet to agree to a change of the live object.
	MustAsk bool
	// Throttled rules out any write for now.
	Throttled bool
	Desired   Desired
	Cached    Cached
	Live      Live
}

// Turn says how far the rollout has come for an object.
type Turn int

// The turns.
const (
	// Due allows any change.
	Due Turn = iota
	// Held allows only the repair of an object that was applied in its current form.
	Held
	// RolledOut is Held, where all objects are known to have been applied in their current form.
	RolledOut
)

// Ownership is the value of the ownership annotation.
type Ownership string

// The ownerships.
const (
	Member   Ownership = ""
	Shared   Ownership = "shared"
	External Ownership = "external"
)

// Desired is what the desired object and the options say.
type Desired struct {
	Ownership Ownership
	// Unusable means that it is malformed, or that its kind cannot be found or listed.
	Unusable bool
	// AwaitsCRD means that a desired CRD will bring its kind.
	AwaitsCRD bool
	Paused    bool
	// Update is false if the content of an existing object is to be left alone.
	Update bool
	// ConfirmMissing means that only a live read may lead to a create.
	ConfirmMissing bool
}

// Cached is what earlier passes and the watch say.
type Cached struct {
	// Exists means that the object is believed to exist. False proves nothing.
	Exists bool
	// Applied means that this process applied, or found applied, this very desired object.
	Applied bool
	// Unchanged means that the last result still holds.
	Unchanged bool
	// DesiredChanged means that the desired object has changed, and the live member has not.
	DesiredChanged bool
	// NewDigest means that the change is to the object, and not just to the options.
	NewDigest bool
	// BodyKnown means that what to apply does not depend on the live object.
	BodyKnown bool
}

// State says whether the live object was read in this pass, and with what result.
type State int

// The states.
const (
	Unread State = iota
	Absent
	Present
)

// Live is what the live object says. Only State counts unless it is Present.
type Live struct {
	State       State
	Terminating bool
	Paused      bool
	// Foreign means that we may not write to it.
	Foreign bool
	// OldOwnerRef means that it comes from another set, and still refers to that one's parent.
	OldOwnerRef bool
	// WrongOwnerRef means that the garbage collector would miss it, or that it would be deleted though it is kept. A Mark mends that.
	WrongOwnerRef bool
	// MarksDiffer means that a Mark would change it.
	MarksDiffer bool
	// Differs means that an Apply would change it.
	Differs bool
	// Applied means that its digest shows it to have been applied in its current form.
	Applied     bool
	NewRevision bool
	// PutOff means that its replacement has to wait, so that the facts are about the rest of the desired object.
	PutOff bool
	// Rejected means that the server has just refused the Apply as invalid.
	Rejected bool
	// Inconvertible means that it did so over an API version in managedFields.
	Inconvertible bool
	// Lingers means that the server would accept an Apply, and put back a field that it drops.
	Lingers bool
	// NoPatch means that dry runs have shown that no update will do.
	NoPatch bool
	// Rewritten means that a field that we own has another value than this form, and that this is admission's work.
	Rewritten bool
	// MayBeRewritten means the same of a Secret or a new form, until a dry run has told a webhook's work from a new desired value.
	MayBeRewritten bool
	// Edited means that it differs in more than what was rewritten, and that no Apply has yet tried to put that back.
	Edited    bool
	Leftovers LeftoverState
	Additions AdditionState
}

// AdditionState is about what other managers have added to a Pod template.
type AdditionState int

// The states of additions.
const (
	// AdditionsStay is also the state of an object that has none, and of any if the caller leaves them alone.
	AdditionsStay AdditionState = iota
	// AdditionsUndecided means that only a dry run can tell whether they would stay gone.
	AdditionsUndecided
	// AdditionsGo means that some would.
	AdditionsGo
)

// LeftoverState is about the fields of earlier managers in a Pod template.
type LeftoverState int

// The states of leftovers.
const (
	// LeftoversStay is also the state of an object that has none.
	LeftoversStay LeftoverState = iota
	// LeftoversUndecided means that only a dry run can tell whether the template changes.
	LeftoversUndecided
	// LeftoversGo means that the template changes anyway.
	LeftoversGo
)
