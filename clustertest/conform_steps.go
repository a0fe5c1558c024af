package clustertest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// lifeStep is the parent's creation, one of the changes, or its deletion.
type lifeStep struct {
	name string
	do   func(ctx context.Context, p *play) error
}

func lifeCycle(changes []Change) ([]lifeStep, error) {
	steps := []lifeStep{{"create", func(ctx context.Context, p *play) error {
		return populate(ctx, p, p.namespace, p.parent.GetName())
	}}}
	for i, change := range changes {
		step, err := changeStep(change)
		if err != nil {
			return nil, fmt.Errorf("Operator.Changes[%d]: %w", i, err)
		}
		steps = append(steps, lifeStep{cmp.Or(change.Name, fmt.Sprintf("change %d", i+1)), step})
	}
	return append(steps, lifeStep{"delete", func(ctx context.Context, p *play) error {
		// Some built-in kinds orphan their children by default.
		background := client.PropagationPolicy(metav1.DeletePropagationBackground)
		return client.IgnoreNotFound(p.user.Delete(ctx, placed(p.parent, p.namespace), background))
	}}), nil
}

func changeStep(change Change) (func(context.Context, *play) error, error) {
	if (change.Patch == "") == (change.Do == nil) {
		return nil, errors.New("it needs either Patch or Do")
	}
	if change.Do != nil {
		return func(ctx context.Context, p *play) error { return change.Do(ctx, p.user, p.namespace) }, nil
	}
	patch, err := yaml.YAMLToJSON([]byte(change.Patch))
	if err != nil {
		return nil, fmt.Errorf("read its Patch: %w", err)
	}
	if !bytes.HasPrefix(patch, []byte("{")) {
		return nil, errors.New("its Patch must be a map, such as {spec: {replicas: 2}}")
	}
	return func(ctx context.Context, p *play) error {
		return p.user.Patch(ctx, placed(p.parent, p.namespace), client.RawPatch(types.MergePatchType, patch))
	}, nil
}

// populate creates the given objects that are missing, and then a parent.
func populate(ctx context.Context, p *play, namespace, name string) error {
	for _, given := range p.given {
		if err := p.user.Create(ctx, placed(given, namespace)); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	parent := placed(p.parent, namespace)
	parent.SetName(name)
	return p.user.Create(ctx, parent)
}

func placed(template *unstructured.Unstructured, namespace string) *unstructured.Unstructured {
	obj := template.DeepCopy()
	if obj.GetNamespace() == runNamespace {
		obj.SetNamespace(namespace)
	}
	return obj
}

// stride is the steps from first to last, which are judged only at their end.
type stride struct{ first, last int }

// singly takes each of n steps by itself.
func singly(n int) []stride { return inPairs(n, n) }

// inPairs takes the steps two at a time, from the one at offset on. The offsets
// 0 and 1 between them join each step to the next.
func inPairs(n, offset int) []stride {
	var all []stride
	for i := 0; i < n; i++ {
		if i >= offset && i+1 < n {
			all = append(all, stride{i, i + 1})
			i++
		} else {
			all = append(all, stride{i, i})
		}
	}
	return all
}

// pairings are the ways to join steps, by the suffix that each gives a trial's name.
func pairings(n int) []pairing {
	all := []pairing{{"-a", inPairs(n, 0)}}
	if n > 2 {
		all = append(all, pairing{"-b", inPairs(n, 1)})
	}
	return all
}

type pairing struct {
	suffix  string
	strides []stride
}
