package once

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// generated is a desired Secret whose data comes from Generate.
type generated struct {
	desired client.Object
	// keys has the generated keys, once this pass has made or found them.
	keys []string
}

func (rs *Receipts) noteSecret(ref report.Ref, obj client.Object) (client.Object, error) {
	if rs.Generate == nil {
		return nil, fail.Permanent(ref, "it has the annotation %s, but Options.Generate is not set", keys.Generate)
	}
	rs.add(ref, once{revision: object.Clip(object.Annotation(obj, keys.Generate), 64), secret: &generated{desired: obj}})
	path, err := generatedData(obj)
	if err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	ignored := strings.TrimSuffix(path+","+object.Annotation(obj, keys.IgnoreFields), ",")
	return object.Annotated(obj, keys.IgnoreFields, ignored), nil
}

func (rs *Receipts) generate(ctx context.Context, g *generated, secret *unstructured.Unstructured) error {
	data, err := rs.Generate(ctx, secret.DeepCopy())
	// A key that is generated empty, such as an optional certificate, has no value to lose.
	g.keys = slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool { return len(data[key]) == 0 })
	if err == nil && len(g.keys) == 0 {
		err = errors.New("it returned no data")
	} else if err == nil {
		err = checkGenerated(secret, data)
	}
	for key, value := range data {
		if err == nil {
			err = unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString(value), "data", key)
		}
	}
	if err != nil {
		return fmt.Errorf("generating it: %w", err)
	}
	return nil
}

func managedKeys(secret client.Object) []string {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	all := strings.FieldsFunc(object.Annotation(secret, keys.ManagedKeys), isSeparator)
	slices.Sort(all)
	return slices.Compact(all)
}

// generatedData returns the field path of the part of a generated Secret that is written only once.
func generatedData(secret client.Object) (string, error) {
	path := "data"
	for _, key := range managedKeys(secret) {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return "", fmt.Errorf("annotation %s has %q, which no key of a Secret can be", keys.ManagedKeys, object.Clip(key, 100))
		}
		path += "[!" + key + "]"
	}
	return path, nil
}

// checkGenerated refuses a key that the next pass would overwrite.
func checkGenerated(secret client.Object, data map[string][]byte) error {
	for _, key := range managedKeys(secret) {
		if _, both := data[key]; both {
			return fmt.Errorf("it returned the key %s, which %s lists", key, keys.ManagedKeys)
		}
	}
	return nil
}
