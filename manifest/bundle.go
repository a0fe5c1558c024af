package manifest

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bundle collects the objects of one call. The zero value is ready for use.
type bundle struct {
	used    usage
	objects []client.Object
	origins map[identity]origin
}

// identity has no version, since all versions of a kind serve the same object.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

type origin struct {
	file string
	line int
}

// itemType is what a typed list, such as a PodList, implies about its items.
type itemType struct{ apiVersion, kind string }

// add collects n, or its items if it is a list.
func (b *bundle) add(file string, n *yaml.Node, implied itemType) error {
	if isEmpty(n) {
		return nil
	}
	if n.Kind == yaml.ScalarNode {
		return errorAt(n.Line, "expected an object with apiVersion and kind, but found plain text")
	}
	items := n
	if n.Kind == yaml.MappingNode {
		kind, kindErr := stringField(n, "kind")
		apiVersion, err := stringField(n, "apiVersion")
		if err = cmp.Or(kindErr, err); err != nil {
			return err
		}
		t := itemType{apiVersion, cmp.Or(kind, implied.kind)}
		if t.kind == implied.kind {
			t.apiVersion = cmp.Or(apiVersion, implied.apiVersion)
		}
		if !isList(n, t.kind) {
			return b.addObject(file, n, t)
		}
		items = field(n, "items")
		if items == nil || !isNull(items) && items.Kind != yaml.SequenceNode {
			return errorAt(n.Line, "a list needs a sequence under the key items")
		}
		implied = itemType{apiVersion: t.apiVersion, kind: strings.TrimSuffix(t.kind, "List")}
	}
	for _, item := range items.Content {
		if err := b.add(file, item, implied); err != nil {
			return err
		}
	}
	return nil
}

// isList tells a list from a custom resource of a kind such as AllowList, which
// has a name, and whose items are not objects.
func isList(n *yaml.Node, kind string) bool {
	if kind == "List" {
		return true
	}
	items := field(n, "items")
	if items == nil || !strings.HasSuffix(kind, "List") {
		return false
	}
	return isNull(field(field(n, "metadata"), "name")) ||
		len(items.Content) > 0 && field(items.Content[0], "metadata") != nil
}

func (b *bundle) addObject(file string, n *yaml.Node, t itemType) error {
	// The items of a typed list repeat its type, however long that is.
	if err := b.used.spend(n.Line, int64(len(t.apiVersion)+len(t.kind))*matchCost); err != nil {
		return err
	}
	obj, err := newObject(n, t)
	if err != nil {
		return err
	}
	id := identity{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
	if first, twice := b.origins[id]; twice {
		name := strings.TrimPrefix(id.namespace+"/"+id.name, "/")
		if first.file == file {
			return errorAt(n.Line, "%s %q is defined twice, first on line %d", id.kind, name, first.line)
		}
		return errorAt(n.Line, "%s %q is defined twice, first at %s:%d", id.kind, name, first.file, first.line)
	}
	if b.origins == nil {
		b.origins = map[identity]origin{}
	}
	b.origins[id] = origin{file, n.Line}
	b.objects = append(b.objects, obj)
	return nil
}
