package once

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
)

// This file makes generated Secrets stay as long as volumes do. A database that
// comes back with its old volume needs its old password.

// MarkDesired gives the generated Secrets in desired their keep marker, if the set has such volumes.
func (rs *Receipts) MarkDesired(desired []client.Object) {
	if !rs.hasSecrets() {
		return
	}
	claims, lasting := false, false
	for _, obj := range desired {
		gvk, _ := object.Kind(obj, rs.Members.Scheme())
		has, lasts := volumesOf(gvk.GroupKind(), obj, rs.Keep)
		claims, lasting = claims || has, lasting || lasts
	}
	if lasting {
		rs.Progress.Volumes = "true"
	}
	// A list without claims does not show that the volumes are gone: they may just have outlived their StatefulSet.
	rs.volumesGo = claims && !lasting
	rs.markWithVolumes(desired)
}

// FindVolumes looks among the dropped members for volumes that no Sync has noted, as when a set is
// torn down straight after an upgrade of the library. It reports whether it has changed the progress.
func (rs *Receipts) FindVolumes(ctx context.Context, members []client.Object) (bool, error) {
	if rs.Progress.Volumes != "" || !rs.hasSecrets() {
		return false, nil
	}
	for _, obj := range members {
		ref, gvk, err := object.Identify(obj, rs.Members.Scheme())
		if err == nil && gvk.GroupKind() == object.StatefulSet {
			obj = object.Named(ref, gvk.Version) // a listed member has only its metadata
			err = rs.Members.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		}
		if client.IgnoreNotFound(err) != nil {
			return false, fail.On(ref, err)
		}
		if _, lasts := volumesOf(gvk.GroupKind(), obj, rs.Keep); lasts {
			rs.Progress.Volumes = "true"
			return true, nil
		}
	}
	return false, nil
}

// MarkDropped shows the gate the keep marker that those in members have had no Sync to get.
func (rs *Receipts) MarkDropped(members []client.Object) {
	if rs.Progress.Volumes == "true" {
		rs.markWithVolumes(members)
	}
}

// markWithVolumes replaces each generated Secret in objs with a marked copy.
func (rs *Receipts) markWithVolumes(objs []client.Object) {
	for i := 0; rs.Progress.Volumes != "" && i < len(objs); i++ {
		obj := objs[i]
		if object.HasAnnotation(obj, keys.Generate) && keys.IsOwned(obj) && object.Annotation(obj, keys.Keep) != "never" {
			objs[i] = object.Annotated(obj, keys.WithVolumes, rs.Progress.Volumes)
		}
	}
}

// hasSecrets reports whether a generated Secret is desired, or was and may still be a member.
func (rs *Receipts) hasSecrets() bool {
	for path := range rs.Progress.Receipts {
		if strings.HasPrefix(path, "/"+object.Secret.Kind+"/") {
			return true
		}
	}
	return len(rs.once) > len(rs.jobs())
}

// volumesOf reports whether obj is or makes claims, and whether those outlast a prune or a teardown.
func volumesOf(gk schema.GroupKind, obj client.Object, rules keep.Rules) (has, lasts bool) {
	if gk != object.PVC && gk != object.StatefulSet {
		return false, false
	}
	onPrune, onTeardown := rules, rules
	onPrune.Teardown, onTeardown.Teardown = false, true
	kept := !keys.IsOwned(obj) || onPrune.Because(gk, obj) != "" || onTeardown.Because(gk, obj) != ""
	if gk == object.PVC {
		return true, kept
	}
	content, _ := object.Content(obj) // Open refuses what cannot be encoded
	templates, _, _ := unstructured.NestedSlice(content, "spec", "volumeClaimTemplates")
	return len(templates) > 0, len(templates) > 0 && (kept || !volumes.GoWith(content))
}
