package keys

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// toolDomains are the prefixes, with their subdomains, under which a tool tracks, orders or protects one object.
var toolDomains = []string{
	"reconcilekit.io", "applyset.kubernetes.io",
	"helm.sh", "argocd.argoproj.io", "notifications.argoproj.io", "fluxcd.io",
	"config.kubernetes.io", "config.k8s.io", "cli-utils.sigs.k8s.io", // kustomize, kpt and cli-utils
	"configsync.gke.io", "configmanagement.gke.io", "kapp.k14s.io", "objectset.rio.cattle.io",
	"deployment.kubernetes.io",
}

var toolKeys = []string{
	"app.kubernetes.io/managed-by", // with it, Helm takes an object for its own
	"app.kubernetes.io/instance",   // by it, Argo CD can track an object, and prune it
	"kubectl.kubernetes.io/last-applied-configuration", "kubernetes.io/change-cause", "kubernetes.io/metadata.name",
}

// Copyable reports whether a label or annotation means the same on a child as on its parent.
func Copyable(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return !prefixed || !slices.Contains(toolKeys, key) && !slices.ContainsFunc(toolDomains, func(tool string) bool {
		return domain == tool || strings.HasSuffix(domain, "."+tool)
	})
}

const alsoOnParent = "the parent has "

// CopyHint returns a remark if message names a key that both child and parent have, and else "".
func CopyHint(message string, child, parent client.Object) string {
	if strings.Contains(message, alsoOnParent) {
		return ""
	}
	has := func(obj client.Object, key string) bool {
		_, label := obj.GetLabels()[key]
		return label || object.HasAnnotation(obj, key)
	}
	for word := range strings.FieldsFuncSeq(message, func(r rune) bool { return strings.ContainsRune(` ,;:()"`, r) }) {
		if !Copyable(word) && !IsOnParent(word) && has(child, word) && has(parent, word) {
			return alsoOnParent + word + " too, so it may have been copied from there"
		}
	}
	return ""
}
