package clustertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// driftTrials has a delete and an edit for each kind, since a controller may watch one kind and miss another.
func driftTrials(s *suite) []trial {
	kinds := sets.New[string]()
	for _, b := range s.creations() {
		kinds.Insert(b.object.GetKind())
	}
	kinds.Delete("Namespace", "CustomResourceDefinition") // their contents would go too
	kinds.Delete("Job")                                   // it has finished, and need not run again
	var all []trial
	for _, kind := range sample(sets.List(kinds), s.Samples) {
		all = append(all,
			trial{name: "delete-" + kind, play: drift{kind, deleteChild}.play},
			trial{name: "edit-" + kind, play: drift{kind, editChild}.play})
	}
	return all
}

type drift struct {
	kind string
	// tamper disturbs one child, expects want each time, and reports whether it could.
	tamper func(ctx context.Context, p *play, child *unstructured.Unstructured, want state.Snapshot) (bool, error)
}

func (d drift) play(ctx context.Context, p *play) error {
	tried, tampered := sets.New[state.ID](), 0
	for step := range len(p.steps) - 1 {
		now, err := p.advance(ctx, step)
		if err != nil {
			return err
		}
		for _, child := range now.Objects {
			id := p.id(child)
			if id.Kind != d.kind || p.ledger.origin(child).creation == nil || tried.Has(id) {
				continue
			}
			tried.Insert(id)
			// A controller that is still at work would repair the child by chance.
			if _, err := p.settle(ctx, careful); err != nil {
				return err
			}
			p.ledger.resetLog()
			did, err := d.tamper(ctx, p, child, p.baseline[step].state)
			if did {
				tampered++
			}
			if found := findings(nil); errors.As(err, &found) {
				return found.ledBy(id)
			}
			if err != nil || tampered == p.Samples {
				return err
			}
		}
	}
	if tampered == 0 {
		return notApplicable("no " + d.kind + " could be changed in this way")
	}
	return nil
}

func deleteChild(ctx context.Context, p *play, child *unstructured.Unstructured, want state.Snapshot) (bool, error) {
	// If the finding would be ignored, there is no point in causing it.
	if p.ignores(Drift, state.Difference{ID: p.id(child), Problem: "is missing"}) {
		return false, nil
	}
	p.ledger.remark("somebody deletes %s", p.id(child))
	if err := p.user.Delete(ctx, child, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	_, err := p.expect(ctx, want)
	return true, err
}

func editChild(ctx context.Context, p *play, child *unstructured.Unstructured, want state.Snapshot) (bool, error) {
	id, edits := p.id(child), 0
	for _, leaf := range editable(child, p.ledger.origin(child).creation.sent) {
		if p.oracle.Generated(id, leaf.Path) || p.ignores(Drift, state.Difference{ID: id, Field: leaf.Path}) {
			continue
		}
		patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": leaf.Pointer, "value": altered(child.GetKind(), leaf)}})
		if err != nil {
			return false, err
		}
		err = p.user.Patch(ctx, child.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
		if status := apierrors.APIStatus(nil); errors.As(err, &status) && status.Status().Code < 500 {
			continue // the field is immutable, or takes no such value
		}
		if err != nil {
			return false, fmt.Errorf("edit %s: %w", id, err)
		}
		p.ledger.remark("somebody edits %s of %s", leaf.Path, id)
		if _, err := p.expect(ctx, want); err != nil {
			return true, err
		}
		if edits++; edits > (p.Samples-1)/4 {
			break
		}
	}
	return edits > 0, nil
}

// editable lists the values that the controller itself set, those that people most often edit first.
func editable(child *unstructured.Unstructured, sent map[string]any) []state.Leaf {
	set := sets.New[string]()
	for _, leaf := range state.Leaves(sent) {
		if leaf.Value != "" && leaf.Value != 0.0 { // else it may be a Go zero value
			set.Insert(strings.Replace(leaf.Path, "stringData", "data", 1))
		}
	}
	keys := listKeys(child)
	leaves := slices.DeleteFunc(state.Leaves(child.Object), func(leaf state.Leaf) bool {
		top, _, _ := strings.Cut(leaf.Pointer[1:], "/")
		// To edit an item's key is to add another item, which a controller may rightly leave.
		isKey := slices.ContainsFunc(keys, func(key string) bool { return strings.HasSuffix(leaf.Path, "]."+key) })
		return !set.Has(leaf.Path) || isKey || altered(child.GetKind(), leaf) == nil ||
			slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, top)
	})
	rank := func(leaf state.Leaf) int {
		switch {
		case strings.HasSuffix(leaf.Path, ".image"), state.Within(leaf.Path, "data"):
			return 0
		case leaf.Path == "spec.replicas", state.Within(leaf.Path, "spec.selector"):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(leaves, func(a, b state.Leaf) int { return cmp.Compare(rank(a), rank(b)) })
	return leaves
}

// listKeys names the fields by which the server tells the items of the child's lists apart.
func listKeys(child *unstructured.Unstructured) []string {
	keys := sets.New[string]()
	for _, entry := range child.GetManagedFields() {
		var owned fieldpath.Set
		if entry.FieldsV1 == nil {
			continue
		}
		if raw, err := entry.FieldsV1.MarshalJSON(); err != nil || owned.FromJSON(bytes.NewReader(raw)) != nil {
			continue
		}
		owned.Iterate(func(path fieldpath.Path) {
			if item := path[len(path)-1].Key; item != nil {
				for _, key := range *item {
					keys.Insert(key.Name)
				}
			}
		})
	}
	return keys.UnsortedList()
}

// altered returns another value for the leaf, or nil.
func altered(kind string, leaf state.Leaf) any {
	switch value := leaf.Value.(type) {
	case int64:
		return value + 1
	case string:
		if kind == "Secret" && state.Within(leaf.Path, "data") {
			return base64.StdEncoding.EncodeToString([]byte("edited"))
		}
		if !strings.Contains(value, "://") { // something might dial the new address
			return value + "-edited"
		}
	}
	return nil
}
