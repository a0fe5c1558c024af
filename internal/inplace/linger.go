package inplace

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// This file has the fields that linger: the server accepts an apply, but keeps a value that it
// derived from the earlier desired object. Its answer does not show that, so each such field is listed here.

var (
	service   = schema.GroupKind{Kind: "Service"}
	daemonSet = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
)

// The two names of a Pod's account. The server fills each from the other, and the first wins.
const (
	account    = "serviceAccountName"
	oldAccount = "serviceAccount"
)

var containerLists = []string{"initContainers", "containers"}

// Traits sums up what in an object could linger. It is small enough to keep for each member.
type Traits struct {
	account, headless, rolling bool
	// latest is a checksum of the names of the containers whose image is pulled always by default.
	latest uint32
	// emptyLists is a checksum of the places where a custom resource has an empty list.
	emptyLists uint32
	// selector is a checksum of a Service's selector.
	selector uint32
}

// SelectsOthers reports whether a Service's selector changes. Such a change is checked against the live object first.
func (t Traits) SelectsOthers(next Traits) bool { return t.selector != next.selector }

// TraitsOf takes a desired or a live object.
func TraitsOf(content map[string]any, gk schema.GroupKind) Traits {
	spec := body.PodSpec(content, gk)
	name, _ := spec[account].(string)
	t := Traits{account: name != "", headless: gk == service && isHeadless(content), rolling: gk == daemonSet && !isOnDelete(content)}
	if gk == service {
		selector, _, _ := unstructured.NestedStringMap(content, "spec", "selector")
		t.selector = crc32.ChecksumIEEE([]byte(labels.Set(selector).String()))
	}
	for _, list := range containerLists {
		for _, container := range itemsOf(spec, list) {
			if isLatest(container) {
				name, _ := container["name"].(string)
				t.latest += crc32.ChecksumIEEE([]byte(name))
			}
		}
	}
	for name, value := range content {
		if name != "metadata" && name != "status" && !object.IsBuiltIn(gk.Group) {
			t.emptyLists += sumEmptyLists(value, crc32.ChecksumIEEE([]byte(name)))
		}
	}
	return t
}

func sumEmptyLists(value any, place uint32) (sum uint32) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			sum += sumEmptyLists(child, crc32.Update(place, crc32.IEEETable, []byte(name)))
		}
	case []any:
		if len(value) == 0 {
			return place
		}
		for i, item := range value {
			sum += sumEmptyLists(item, 31*place+uint32(i))
		}
	}
	return sum
}

// emptiesList reports whether the last item goes from a list with keys. An apply would remove the list too, or put its default there.
func (n *node) emptiesList() bool {
	return n.desired && (n.shape == list && len(n.children) == 0 || slices.ContainsFunc(n.children, (*node).emptiesList))
}

// MayLinger is false if an apply of the desired object surely leaves nothing of this one behind.
func (t Traits) MayLinger(desired Traits) bool {
	return t.account && !desired.account || t.headless && !desired.headless || t.rolling && !desired.rolling ||
		t.latest != desired.latest || desired.emptyLists != 0 && desired.emptyLists != t.emptyLists
}

// Lingers reports whether the apply would leave a lingering value in force. If so, use [Change.Find].
func (c Change) Lingers() bool {
	if !c.New || !TraitsOf(c.Live.Object, c.kind()).MayLinger(TraitsOf(c.Desired.Object, c.kind())) {
		return false
	}
	own, err := c.owners()
	if err != nil {
		return true // for Find to report
	}
	if !object.IsBuiltIn(c.kind().Group) {
		return merger{dropped: &fieldpath.Set{}}.merge(&node{owners: own, desired: true}, c.Desired.Object, c.Live.Object).emptiesList()
	}
	_, lingers := c.spelledOut(own)
	return lingers || c.checkClusterIP(own) != nil
}

func (c Change) kind() schema.GroupKind { return c.Live.GroupVersionKind().GroupKind() }

// spelledOut returns the desired object with an empty value in each field that would linger, and whether there is any.
func (c Change) spelledOut(own owners) (map[string]any, bool) {
	gk := c.kind()
	if !c.New || body.PodSpec(c.Desired.Object, gk) == nil {
		return c.Desired.Object, false
	}
	desired, live := c.Desired.DeepCopy().Object, c.Live.DeepCopy().Object
	fields.Leave(c.Ignored, live, nil, "")
	want, have, ownPod := body.PodSpec(desired, gk), body.PodSpec(live, gk), own.field(body.PodSpecPath(gk)...)
	found := clearAccount(want, have, ownPod)
	// In a Pod the policy cannot change, although the image can.
	if gk.Kind != "Pod" && clearPullPolicies(want, have, ownPod) {
		found = true
	}
	if gk == daemonSet && clearRollingUpdate(desired, live, own) {
		found = true
	}
	return desired, found
}

func accountOf(spec map[string]any) string {
	name, _ := spec[account].(string)
	old, _ := spec[oldAccount].(string)
	return cmp.Or(name, old)
}

func clearAccount(want, have map[string]any, own owners) bool {
	name := accountOf(want)
	if want[account] == name && name != "" || have[account] == nil || have[account] == name {
		return false
	}
	ours := own.field(account).onlyUs() || own.field(oldAccount).onlyUs() && len(own.field(account)) == 0
	if ours {
		want[account], want[oldAccount] = name, name
	}
	return ours
}

// isLatest reports whether the image has the tag "latest", or neither a tag nor a digest.
func isLatest(container map[string]any) bool {
	image, _ := container["image"].(string)
	name, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	return tag == "latest" || !tagged && !pinned
}

// clearPullPolicies empties a defaulted imagePullPolicy if the new image has another default, so that the server sets it again.
func clearPullPolicies(want, have map[string]any, own owners) (found bool) {
	const policy = "imagePullPolicy"
	for _, list := range containerLists {
		before := itemsOf(have, list)
		for _, container := range itemsOf(want, list) {
			name, _ := container["name"].(string)
			i := slices.IndexFunc(before, func(old map[string]any) bool { return old["name"] == name })
			if i < 0 || container[policy] != nil {
				continue
			}
			if old := before[i]; old[policy] == nil || old["image"] == nil || isLatest(container) == isLatest(old) {
				continue
			}
			if len(own.field(list).at(fieldpath.KeyElementByFields("name", name)).field(policy)) == 0 {
				container[policy], found = "", true
			}
		}
	}
	return found
}

func isOnDelete(set map[string]any) bool {
	kind, _, _ := unstructured.NestedString(set, "spec", "updateStrategy", "type")
	return kind == string(appsv1.OnDeleteDaemonSetStrategyType)
}

// clearRollingUpdate is for a DaemonSet. The other workloads are refused with that default left in.
func clearRollingUpdate(desired, live map[string]any, own owners) bool {
	path := []string{"spec", "updateStrategy", "rollingUpdate"}
	_, wanted, _ := unstructured.NestedFieldNoCopy(desired, path...)
	_, there, _ := unstructured.NestedFieldNoCopy(live, path...)
	return isOnDelete(desired) && !isOnDelete(live) && there && !wanted && len(own.field(path...)) == 0 &&
		unstructured.SetNestedField(desired, nil, path...) == nil
}

func isHeadless(svc map[string]any) bool {
	ip, _, _ := unstructured.NestedString(svc, "spec", "clusterIP")
	ips, _, _ := unstructured.NestedStringSlice(svc, "spec", "clusterIPs")
	return ip == corev1.ClusterIPNone || slices.Contains(ips, corev1.ClusterIPNone)
}

// checkClusterIP returns a field rejection if the desired Service has dropped clusterIP: None.
// The server would accept the apply, and leave the Service headless.
func (c Change) checkClusterIP(own owners) error {
	if !c.New || c.kind() != service || !isHeadless(c.Live.Object) || isHeadless(c.Desired.Object) {
		return nil
	}
	if kind, _, _ := unstructured.NestedString(c.Desired.Object, "spec", "type"); kind == string(corev1.ServiceTypeExternalName) {
		return nil
	}
	// Only the applier counts: if an earlier manager set the field, no desired object ever had it.
	own = slices.DeleteFunc(slices.Clone(own), func(o owner) bool { return o.ours && !o.applier }).field("spec")
	if !own.field("clusterIP").onlyUs() && !own.field("clusterIPs").onlyUs() {
		return nil
	}
	return apierrors.NewInvalid(service, c.Live.GetName(), field.ErrorList{
		field.Invalid(field.NewPath("spec", "clusterIP"), "", `field is immutable: it cannot change from "None"`)})
}
