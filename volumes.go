package reconcilekit

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
)

// This file has generated Secrets stay as long as volumes do. A database that comes back with its old volume needs its old password.

// markGenerated gives those in desired their keep marker, if the set has such volumes.
func (p *pass) markGenerated(desired []client.Object) {
	if !p.receipts.hasSecrets() {
		return
	}
	claims, lasting := false, false
	for _, obj := range desired {
		gvk, _ := object.Kind(obj, p.members.Scheme())
		has, lasts := volumesOf(gvk.GroupKind(), obj, p.opts.Prune)
		claims, lasting = claims || has, lasting || lasts
	}
	if lasting {
		p.progress.Volumes = "true"
	}
	// A list without claims does not show that the volumes are gone: they may just have outlived their StatefulSet.
	p.volumesGo = claims && !lasting
	p.markWithVolumes(desired)
}

// findVolumes looks among the dropped members for volumes that no Sync has noted, as when a set is
// torn down straight after an upgrade of the library. It reports whether it has changed the progress.
func (p *pass) findVolumes(ctx context.Context, members []client.Object) (bool, error) {
	if p.progress.Volumes != "" || !p.receipts.hasSecrets() {
		return false, nil
	}
	for _, obj := range members {
		ref, gvk, err := object.Identify(obj, p.members.Scheme())
		if err == nil && gvk.GroupKind() == object.StatefulSet {
			obj = named(ref, gvk.Version) // a listed member has only its metadata
			err = p.members.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		}
		if client.IgnoreNotFound(err) != nil {
			return false, fail.On(ref, err)
		}
		if _, lasts := volumesOf(gvk.GroupKind(), obj, p.opts.Prune); lasts {
			p.progress.Volumes = "true"
			return true, nil
		}
	}
	return false, nil
}

// markWithVolumes replaces each generated Secret in objs with a marked copy.
func (p *pass) markWithVolumes(objs []client.Object) {
	for i := 0; p.progress.Volumes != "" && i < len(objs); i++ {
		if obj := objs[i]; object.HasAnnotation(obj, GenerateAnnotation) && isMember(obj) && object.Annotation(obj, keys.Keep) != string(prune.KeepNever) {
			objs[i] = object.Annotated(obj, keys.WithVolumes, p.progress.Volumes)
		}
	}
}

// hasSecrets reports whether a generated Secret is desired, or was and may still be a member.
func (rs *receipts) hasSecrets() bool {
	for path := range rs.progress.Receipts {
		if strings.HasPrefix(path, "/"+object.Secret.Kind+"/") {
			return true
		}
	}
	return len(rs.once) > len(rs.jobs())
}

// volumesOf reports whether obj is or makes claims, and whether those outlast a prune or a teardown.
func volumesOf(gk schema.GroupKind, obj client.Object, opts prune.Options) (has, lasts bool) {
	if gk != object.PVC && gk != object.StatefulSet {
		return false, false
	}
	kept := !isMember(obj) || slices.ContainsFunc([]bool{false, true}, func(teardown bool) bool {
		return keepRules(opts, teardown).Because(gk, obj) != ""
	})
	if gk == object.PVC {
		return true, kept
	}
	content, _ := object.Content(obj) // Open refuses what cannot be encoded
	templates, _, _ := unstructured.NestedSlice(content, "spec", "volumeClaimTemplates")
	policy, _, _ := unstructured.NestedString(content, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return len(templates) > 0, len(templates) > 0 && (kept || policy != "Delete")
}

func keepRules(o prune.Options, teardown bool) keep.Rules {
	return keep.Rules{Policy: string(o.Keep), DeleteNamespaces: o.DeleteNamespaces, DeleteCRDs: o.DeleteCRDs, DeletePVCs: o.DeletePVCs, Teardown: teardown}
}
