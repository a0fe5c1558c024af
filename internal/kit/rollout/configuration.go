package rollout

import (
	"context"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// configuration reads a workload's ConfigMaps and Secrets, and knows those that are members.
type configuration struct {
	client.Reader
	set     Members
	members map[report.Ref]updatable
	verify  map[report.Ref]func(live *unstructured.Unstructured) error
	// unwritten is true for a member whose apply has failed or waits in this pass.
	unwritten map[report.Ref]bool
	// read has the members that were read since it was last emptied.
	read []updatable
	// asDesired makes members read as they will be once they are applied.
	asDesired bool
}

var dataFields = []string{"data", "binaryData"}

func isConfiguration(ref report.Ref) bool {
	return ref.Group == "" && (ref.Kind == "ConfigMap" || ref.Kind == object.Secret.Kind)
}

// configurationRef takes a typed ConfigMap or Secret.
func configurationRef(key client.ObjectKey, obj client.Object) report.Ref {
	ref := report.Ref{Kind: object.ConfigMap.Kind, Namespace: key.Namespace, Name: key.Name}
	if _, secret := obj.(*corev1.Secret); secret {
		ref.Kind = object.Secret.Kind
	}
	return ref
}

// Get takes a typed ConfigMap or Secret.
func (c *configuration) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	member, isMember := c.members[configurationRef(key, obj)]
	if isMember {
		c.read = append(c.read, member)
	}
	if err := c.Reader.Get(ctx, key, obj, opts...); err != nil || !isMember || !c.asDesired {
		return err
	}
	live, err := object.Content(obj)
	if err != nil {
		return err
	}
	want, owned, err := c.data(member, live)
	if err != nil {
		return err
	}
	for _, field := range dataFields {
		data := map[string]any{}
		maps.Copy(data, section(live, field))
		maps.DeleteFunc(data, func(key string, _ any) bool { return section(owned, field)[key] != nil })
		maps.Copy(data, section(want, field))
		live[field] = data
	}
	reflect.ValueOf(obj).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(live, obj)
}

// late returns a member that was read, and whose apply has not gone through.
func (c *configuration) late() (report.Ref, bool) {
	for _, member := range c.read {
		if c.unwritten[member.ref] {
			return member.ref, true
		}
	}
	return report.Ref{}, false
}

// unsettled reports whether a member that was read is about to change again: its apply has not gone
// through, or it has an edit that is yet to be undone. A restart now would be followed by another.
func (c *configuration) unsettled(ctx context.Context) (bool, error) {
	if _, late := c.late(); late {
		return true, nil
	}
	for _, member := range c.read {
		live := object.Named(member.ref, "v1")
		if err := c.set.Client.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
			return true, client.IgnoreNotFound(err)
		}
		if verify := c.verify[member.ref]; verify != nil && verify(live) != nil {
			return true, nil // its own entry may come in a later wave, or from a watch that lags
		}
		want, owned, err := c.data(member, live.Object)
		if err != nil {
			return true, err
		}
		for _, field := range dataFields {
			for key, value := range section(want, field) {
				// A value that differs while it is still ours is a webhook's work, and stays.
				if section(live.Object, field)[key] != value && section(owned, field)[key] == nil {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// data returns what an apply to live would send, and the part of live that the last one set.
func (c *configuration) data(u updatable, live map[string]any) (want, owned map[string]any, err error) {
	desired, err := c.set.Set.Body(u.desired, &unstructured.Unstructured{Object: live})
	if err != nil {
		return nil, nil, err
	}
	return desired.Object, fields.Applied(live, c.set.Manager), nil
}

func section(obj map[string]any, field string) map[string]any {
	data, _ := obj[field].(map[string]any)
	return data
}
