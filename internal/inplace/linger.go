package inplace

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reconcilekit/reconcilekit/internal/body"
)

// This file has the fields that linger: the server accepts an apply that drops
// one, and puts the old value back. No answer tells of that, so they are known by name.

var service = schema.GroupKind{Kind: "Service"}

// The two names of a Pod's account. The server fills each from the other, and the first wins.
const (
	account    = "serviceAccountName"
	oldAccount = "serviceAccount"
)

// SetsLingering reports whether content has a field that would linger. If a live
// object has none, or the desired one has it too, [Change.Lingers] need not be asked.
func SetsLingering(content map[string]any, gk schema.GroupKind) bool {
	if gk == service {
		return isHeadless(content)
	}
	name, _ := body.PodSpec(content, gk)[account].(string)
	return name != ""
}

// Lingers reports whether the apply would give up a field and yet leave it in force. Then it takes [Change.Find].
func (c Change) Lingers() bool {
	gk := c.kind()
	if !c.New || !SetsLingering(c.Live.Object, gk) || SetsLingering(c.Desired.Object, gk) {
		return false
	}
	own, err := c.owners()
	return err != nil || c.dropsAccount(own) || c.checkClusterIP(own) != nil
}

func (c Change) kind() schema.GroupKind { return c.Live.GroupVersionKind().GroupKind() }

func accountOf(spec map[string]any) string {
	name, _ := spec[account].(string)
	old, _ := spec[oldAccount].(string)
	return cmp.Or(name, old)
}

func (c Change) dropsAccount(own owners) bool {
	gk := c.kind()
	desired := body.PodSpec(c.Desired.Object, gk)
	if !c.New || desired == nil || SetsLingering(c.Desired.Object, gk) || accountOf(desired) == accountOf(body.PodSpec(c.Live.Object, gk)) {
		return false
	}
	own = own.field(body.PodSpecPath(gk)...)
	return own.field(account).onlyUs() || own.field(oldAccount).onlyUs() && len(own.field(account)) == 0
}

// withAccount returns the desired object, with both names of the account set if one would linger.
func (c Change) withAccount(own owners) map[string]any {
	if !c.dropsAccount(own) {
		return c.Desired.Object
	}
	desired := c.Desired.DeepCopy().Object
	spec := body.PodSpec(desired, c.kind())
	name := accountOf(spec)
	spec[account], spec[oldAccount] = name, name
	return desired
}

func isHeadless(svc map[string]any) bool {
	ip, _, _ := unstructured.NestedString(svc, "spec", "clusterIP")
	ips, _, _ := unstructured.NestedStringSlice(svc, "spec", "clusterIPs")
	return ip == corev1.ClusterIPNone || slices.Contains(ips, corev1.ClusterIPNone)
}

// checkClusterIP refuses, as the server would if it took the change at its word, to give a headless Service an address.
func (c Change) checkClusterIP(own owners) error {
	if !c.New || c.kind() != service || !isHeadless(c.Live.Object) || isHeadless(c.Desired.Object) {
		return nil
	}
	if kind, _, _ := unstructured.NestedString(c.Desired.Object, "spec", "type"); kind == string(corev1.ServiceTypeExternalName) {
		return nil
	}
	// What an earlier manager set, no desired object has dropped.
	own = slices.DeleteFunc(slices.Clone(own), func(o owner) bool { return o.ours && !o.applier }).field("spec")
	if !own.field("clusterIP").onlyUs() && !own.field("clusterIPs").onlyUs() {
		return nil
	}
	return apierrors.NewInvalid(service, c.Live.GetName(), field.ErrorList{
		field.Invalid(field.NewPath("spec", "clusterIP"), "", `field is immutable: it cannot change from "None"`)})
}
