package reconcilekit

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file deals with a parent whose annotations were erased, as kubectl replace does, or copied from another.

// lacksProgress reports whether parent has no progress, and nothing to show that this is right.
func lacksProgress(parent client.Object, set string) bool {
	return !object.HasAnnotation(parent, keys.OnParent("progress", set)) &&
		(!object.HasAnnotation(parent, keys.OnParent("set", set)) || object.HasAnnotation(parent, keys.HasReceipts(set)))
}

// backups has the progress annotation that each parent had after its last pass.
type backups struct {
	mu    sync.Mutex
	byUID map[types.UID]string
}

// erased returns the progress of a parent that has lost it, if this process knows it.
func (b *backups) erased(parent client.Object, set string) (text string, known bool) {
	if !lacksProgress(parent, set) {
		return "", false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	text, known = b.byUID[parent.GetUID()]
	return text, known
}

// note is for the end of a pass.
func (b *backups) note(parent client.Object, set string, res Result) {
	switch {
	case res.op == tearingDown && res.Done():
		b.forget(parent)
	case res.op != previewing && !res.stale && !lacksProgress(parent, set):
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.byUID == nil {
			b.byUID = map[types.UID]string{}
		}
		b.byUID[parent.GetUID()] = object.Annotation(parent, keys.OnParent("progress", set))
	}
}

func (b *backups) forget(parent client.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byUID, parent.GetUID())
}

// reviseProgress brings the progress in line with what the set has found out. It
// reports whether the desired objects, which depend on the progress, have to be gone through again.
func (p *pass) reviseProgress(past applyset.Past) (revised bool) {
	_, restored := p.backups.erased(p.parent, p.setName)
	lost := lacksProgress(p.parent, p.setName) && !restored && (past.Erased || object.HasAnnotation(p.parent, keys.HasReceipts(p.setName)))
	if past.Copied {
		p.progress = progress{Receipts: carryOver(p.progress.Receipts, past.RestoredFrom, p.ref)}
		lost, revised = past.Erased, true
	}
	p.progress.Erased = p.progress.Erased || lost
	if past.SentIDLabel && !p.progress.IDLabel && len(p.receipts.jobs()) > 0 {
		p.progress.IDLabel, revised = true, true
		p.progress.Running = nil // it was chosen among the revisions without the label
	}
	return revised
}

// carryOver returns the receipts that hold for a parent which was restored from another. A clone has none.
func carryOver(receipts map[string]receipt, from, to report.Ref) map[string]receipt {
	if from == (report.Ref{}) {
		return nil
	}
	carried := map[string]receipt{}
	for path, r := range receipts {
		parts := strings.Split(path, "/") // as keys.Path has joined them
		if len(parts) == 4 && parts[2] == from.Namespace {
			parts[2] = to.Namespace
		}
		carried[strings.Join(parts, "/")] = r
	}
	return carried
}

// doubtJobs gives a failed receipt to each run-once Job that may have run before the receipts were lost.
func (p *pass) doubtJobs(ctx context.Context) error {
	if !p.progress.Erased {
		return nil
	}
	for _, ref := range p.receipts.jobs() {
		if _, has := p.progress.Receipts[keys.Path(ref)]; has {
			continue
		}
		live, err := readMember(ctx, p.set, ref, "v1")
		if err != nil {
			return err
		}
		if live == nil || live.GetDeletionTimestamp() != nil {
			p.receipts.write(ref, fmt.Sprintf(`it may have run already, as the parent's annotations were erased. To run it, change its annotation `+
				`reconcilekit.io/revision. To count it as done, remove "failed" from its receipt in the parent's annotation %s`, keys.OnParent("progress", p.setName)))
		}
	}
	p.progress.Erased = p.opts.Incomplete // a later stage may have more Jobs
	return nil
}
