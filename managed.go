package reconcilekit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// ManagedKeysAnnotation on a Secret with [GenerateAnnotation] lists, with commas,
// the keys that follow the desired Secret. Every other key stays as it is.
const ManagedKeysAnnotation = "generate.reconcilekit.io/managed-keys"

func managedKeys(secret client.Object) []string {
	all := strings.FieldsFunc(object.Annotation(secret, ManagedKeysAnnotation), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	slices.Sort(all)
	return slices.Compact(all)
}

// generatedData returns the field path of the part of a generated Secret that is written only once.
func generatedData(secret client.Object) (string, error) {
	path := "data"
	for _, key := range managedKeys(secret) {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return "", fmt.Errorf("annotation %s has %q, which no key of a Secret can be", ManagedKeysAnnotation, object.Clip(key, 100))
		}
		path += "[!" + key + "]"
	}
	return path, nil
}

// checkGenerated refuses a key that the next pass would overwrite.
func checkGenerated(secret client.Object, data map[string][]byte) error {
	for _, key := range managedKeys(secret) {
		if _, both := data[key]; both {
			return fmt.Errorf("it returned the key %s, which %s lists", key, ManagedKeysAnnotation)
		}
	}
	return nil
}
