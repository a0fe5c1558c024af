package reconcilekit

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/kit/collect"
	"github.com/reconcilekit/reconcilekit/internal/kit/copied"
	"github.com/reconcilekit/reconcilekit/internal/kit/handover"
	"github.com/reconcilekit/reconcilekit/internal/kit/local"
	"github.com/reconcilekit/reconcilekit/internal/kit/once"
	"github.com/reconcilekit/reconcilekit/internal/kit/rollout"
	"github.com/reconcilekit/reconcilekit/internal/kit/store"
	"github.com/reconcilekit/reconcilekit/internal/kit/telemetry"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// pass is one call of a Kit. It builds each feature from the few values that it needs, and no feature knows of it.
type pass struct {
	kit    *Kit
	op     operation
	parent client.Object
	ref    report.Ref
	opts   Options
	// given is the desired list as the caller gave it.
	given []client.Object

	set  *applyset.Set
	plan waves.Plan
	// heldPrunes are the dropped members that wait for the desired ones.
	heldPrunes []report.Ref

	store    *store.Store
	receipts *once.Receipts
	local    local.Objects
	handover *handover.Handover
	// Each of these is nil if the pass has no use for it.
	collector *collect.Collector
	restarts  *rollout.Restarts
	volumes   *rollout.Volumes
	guard     *webhook.Guard
}

var errNoKit = errors.New("reconcilekit: the Kit is nil; make one with New, or in a test with NewWithClient")

// run does all that is the same for every call, before and after do.
func (k *Kit) run(op operation, parent client.Object, opts Options, do func(*pass) (report.Entries, error)) (Result, error) {
	if k == nil {
		return Result{err: errNoKit}, errNoKit
	}
	began := time.Now()
	res := Result{op: op, paused: opts.Paused && op != previewing, incomplete: opts.Incomplete && op == syncing}
	res.watching = k.orphans.Running()
	p, err := k.newPass(op, parent, opts)
	if err != nil {
		res.err = err
		k.report(parent, res, began)
		return res, err
	}
	if op == tearingDown && p.collector != nil && p.collector.TearsDown() {
		res.collected, res.paused = true, false
	} else {
		res.Entries, res.err = do(p)
	}
	p.conclude(&res)
	k.report(parent, res, began)
	return res, res.err
}

func (k *Kit) newPass(op operation, parent client.Object, opts Options) (*pass, error) {
	ref, _, err := object.Identify(parent, k.parents.Scheme())
	if err != nil {
		return nil, err
	}
	p := &pass{kit: k, op: op, parent: parent, ref: ref, opts: opts}
	rules := keep.Rules{
		Policy:           string(opts.Prune.Keep),
		DeleteNamespaces: opts.Prune.DeleteNamespaces,
		DeleteCRDs:       opts.Prune.DeleteCRDs,
		DeletePVCs:       opts.Prune.DeletePVCs,
		IgnoredMarkers:   opts.Prune.IgnoreKeepMarkers,
	}
	p.store = &store.Store{Client: k.parents, Parent: parent, Ref: ref, Set: k.setName, Backups: k.backups}
	p.receipts = &once.Receipts{
		Parent:      parent,
		Ref:         ref,
		Set:         k.setName,
		Members:     k.members,
		Manager:     k.name,
		Progress:    &p.store.Progress,
		IDLabel:     idlabel.Of(ref, parent, k.kubectlsSet),
		Keep:        rules,
		Generate:    opts.Generate,
		NoUpdate:    opts.Apply.NoUpdate,
		SendIDLabel: opts.Apply.SendIDLabel,
	}
	if opts.Collect {
		p.collector = &collect.Collector{
			Parents: k.parents,
			Scheme:  k.members.Scheme(),
			Parent:  parent,
			Ref:     ref,
			Set:     k.setName,
			Remote:  k.remote,
			Keep:    rules,
			Orphan:  opts.Prune.Orphan,
		}
	}
	// The set, restarts and resizes all ask through this one function, so the caller hears of each change once.
	p.opts.Apply.BeforeChange = p.receipts.NotAskingAboutTTLs(consent.Once(opts.Apply.BeforeChange, &sync.Mutex{}))
	return p, nil
}

// conclude completes the result, and notes what the next pass needs.
func (p *pass) conclude(res *Result) {
	k := p.kit
	res.generation, res.set, res.heldPrunes = p.parent.GetGeneration(), p.set, p.heldPrunes
	res.scheme, res.namespace = k.members.Scheme(), p.ref.Namespace
	res.unchecked = p.opts.Order.NoWait || slices.ContainsFunc(p.given, keys.IsNotWaitedFor)
	// A cache that lags behind our own last write is no failure.
	if errors.Is(res.err, report.ErrStale) {
		res.stale, res.err, res.staleDelay = true, res.Entries.Err(), k.finisher.Delay(p.parent)
	}
	if res.copied = copied.Explain(k.members.Scheme(), p.parent, p.given, res.Entries, res.err); res.copied != "" {
		res.err = fmt.Errorf("%w; %s", res.err, res.copied)
	}
	if p.op == previewing || res.stale {
		return
	}
	k.inputs.Wrote(res.Entries)
	if !res.incomplete { // else the Reconcile goes on, and will not read again what it has read
		k.inputs.Sweep(p.parent)
	}
	if p.op == tearingDown && res.Done() {
		k.backups.Forget(p.parent.GetUID())
	} else {
		p.store.BackUp(k.orphans.Hears(p.ref))
	}
}

func (k *Kit) report(parent client.Object, res Result, began time.Time) {
	if res.op == previewing || !k.reporter.Enabled() {
		return
	}
	call := telemetry.Call{Operation: string(res.op), Duration: time.Since(began), Entries: res.Entries}
	call.Reason, call.Message = res.summary()
	call.Warning = call.Reason == "Failed" || call.Reason == "DeletionStuck"
	if res.set != nil && !res.stale {
		call.Unsearched = res.set.Past().Unsearched
	}
	k.reporter.Report(parent, call)
}
