package once

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file looks after the keys of a generated Secret that exists. Its data is an ignored field, so no apply does.

// lost is the error for a Secret that is missing, or is missing a part.
func lost(ref report.Ref, part string) error {
	return fail.Permanent(ref, "it was generated once and is now %s; restore it, or change the value of %s to have it generated anew",
		strings.TrimSpace("missing "+part), keys.Generate)
}

func dataOf(secret map[string]any) map[string]any {
	data, _ := secret["data"].(map[string]any)
	return data
}

func isBlank(value any) bool { return value == nil || value == "" }

// keysOf returns the generated keys. If no receipt names them, they are those that the desired Secret does not account for.
func (rs *Receipts) keysOf(ref report.Ref, live *unstructured.Unstructured) []string {
	if stored := rs.Progress.Receipts[keys.Path(ref)].Keys; stored != "" {
		return strings.Split(stored, ",")
	}
	desired := rs.once[ref].secret.desired
	content, _ := body.Of(desired, object.Secret) // Open refuses what cannot be encoded
	data, applied := dataOf(live.Object), dataOf(fields.Applied(live.Object, rs.Manager))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
		_, given := applied[key] // an edit would have taken the key from our manager
		if !isBlank(data[key]) {
			given = data[key] == dataOf(content)[key]
		}
		return given || slices.Contains(managedKeys(desired), key)
	})
}

// checkKeys fails unless live has a value for each of the generated keys.
func (rs *Receipts) checkKeys(ref report.Ref, generated []string, live *unstructured.Unstructured) error {
	if len(generated) == 0 {
		return lost(ref, "its data")
	}
	missing := slices.DeleteFunc(slices.Clone(generated), func(key string) bool {
		return !isBlank(dataOf(live.Object)[key]) || slices.Contains(managedKeys(rs.once[ref].secret.desired), key)
	})
	if len(missing) > 0 {
		return lost(ref, "a value for "+text.Few(missing, 3, ", "))
	}
	return nil
}

// Verifiers is the type of applyset.Options.Verify.
type Verifiers = map[report.Ref]func(live *unstructured.Unstructured) error

// Verify returns others, with a check added for each generated Secret. The set remembers the answers, so an idle pass reads nothing.
func (rs *Receipts) Verify(others Verifiers) Verifiers {
	all := Verifiers{}
	maps.Copy(all, others)
	for ref, o := range rs.once {
		if o.secret == nil {
			continue
		}
		all[ref] = func(live *unstructured.Unstructured) (err error) {
			if _, done := rs.find(ref, o); done { // otherwise Fill looks at it
				err = rs.checkKeys(ref, rs.keysOf(ref, live), live)
			}
			if err == nil && others[ref] != nil {
				err = others[ref](live)
			}
			return err
		}
	}
	return all
}

// storable returns the value for a receipt's Keys, or "" if the parent has no room for it.
func (rs *Receipts) storable(generated []string) string {
	list := strings.Join(generated, ",")
	size := len(`,"keys":""`) + len(list)
	if list == "" || !rs.hasRoom(size) {
		return ""
	}
	*rs.room -= size
	return list
}

func (rs *Receipts) hasRoom(size int) bool {
	if rs.room == nil {
		rs.room = ptr.To(rs.Progress.Room(rs.Parent, rs.Set) - spare)
	}
	return *rs.room >= size
}

// LearnKeys adds the generated keys to receipts that lack them, as those of an earlier release do.
// It comes before the record, so that both go to the parent in one write.
func (rs *Receipts) LearnKeys(ctx context.Context, set step.Getter) {
	for ref, o := range rs.once {
		r, has := rs.Progress.Receipts[keys.Path(ref)]
		// Without ample room, each pass would read the Secret and store nothing.
		if o.secret == nil || !has || r.Keys != "" || !rs.hasRoom(spare) {
			continue
		}
		if live := object.Named(ref, "v1"); set.Get(ctx, live) == nil { // the Secret's own turn reports a failure
			r.Keys = rs.storable(rs.keysOf(ref, live))
			rs.Progress.Receipts[keys.Path(ref)] = r
		}
	}
}

// Set is what Fill needs of an applyset.Set.
type Set interface {
	step.Getter
	Confirm(ctx context.Context) error
}

// Fill follows the write. It adds the missing keys to each generated Secret among the entries that has no receipt for
// its value yet, and fails the entry of one that has lost a key, even if that is not waited for. It fails only for a stale parent.
func (rs *Receipts) Fill(ctx context.Context, set Set, entries report.Entries) error {
	for i, entry := range entries {
		o := rs.once[entry.Ref]
		if o.secret == nil || !object.Written(entry.Action) || entry.Action == report.Created {
			continue
		}
		if _, done := rs.find(entry.Ref, o); done && entry.Err == nil {
			continue
		}
		added, err := rs.fill(ctx, set, entry.Ref, o)
		switch {
		case errors.Is(err, report.ErrStale):
			return err
		case err != nil:
			entries[i] = fail.Entry(entry.Ref, err)
		case added:
			entries[i].Action = report.Configured
		}
	}
	return nil
}

func (rs *Receipts) fill(ctx context.Context, set Set, ref report.Ref, o once) (added bool, err error) {
	live, secret := object.Named(ref, "v1"), o.secret
	if err := set.Get(ctx, live); err != nil {
		return false, err
	}
	secret.keys = rs.keysOf(ref, live)
	loss := rs.checkKeys(ref, secret.keys, live)
	r, has := rs.Progress.Receipts[keys.Path(ref)]
	update, _ := object.Flag(secret.desired, keys.Update, !rs.NoUpdate)
	// One that is whole and has no receipt was adopted or restored, and stays as it is.
	due := has && r.For != o.revision || !has && loss != nil
	if !due || !update || !keys.IsOwned(secret.desired) {
		return false, loss
	}
	if err := set.Confirm(ctx); err != nil {
		return false, err
	}
	data, err := rs.Generate(ctx, live.DeepCopy())
	if err != nil {
		return false, fmt.Errorf("generating it: %w", err)
	}
	before, missing := dataOf(live.Object), map[string][]byte{}
	// A key that is gone, and that Generate returns no more, is forgotten. So is a blank one that was only guessed at.
	secret.keys = slices.DeleteFunc(secret.keys, func(key string) bool {
		_, there := before[key]
		return !there || r.Keys == "" && isBlank(before[key])
	})
	for key, value := range data {
		if len(value) == 0 {
			if _, there := before[key]; !there {
				missing[key] = []byte{} // it is added, but has no value to lose
			}
			continue
		}
		if isBlank(before[key]) {
			missing[key] = value
		}
		secret.keys = append(secret.keys, key)
	}
	secret.keys = slices.Compact(slices.Sorted(slices.Values(secret.keys)))
	if err := checkGenerated(secret.desired, missing); err != nil {
		return false, fmt.Errorf("generating it: %w", err)
	}
	if err := rs.addKeys(ctx, live, missing); err != nil {
		return false, err
	}
	return len(missing) > 0, rs.checkKeys(ref, secret.keys, live)
}

// addKeys writes to the version that was read, so that it overwrites no value. It leaves the reply in live.
func (rs *Receipts) addKeys(ctx context.Context, live *unstructured.Unstructured, data map[string][]byte) error {
	if len(data) == 0 {
		return nil
	}
	metadata := map[string]any{"uid": live.GetUID(), "resourceVersion": live.GetResourceVersion()}
	change, _ := json.Marshal(map[string]any{"metadata": metadata, "data": data}) // it is plain data
	manager := client.FieldOwner(rs.Manager + "-keys")
	return rs.Members.Patch(ctx, live, client.RawPatch(types.MergePatchType, change), manager, direct.NoInformer)
}
