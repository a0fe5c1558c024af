package dryrun

import (
	"bytes"
	"encoding/base64"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Create sends a create as a dry run, and returns the server's reply.
type Create func(probe *unstructured.Unstructured) (*unstructured.Unstructured, error)

// Successor returns what admission and the server's defaults would make of obj, whose name is taken. The server shows that only
// for an object that it could create, so a copy goes under another name. A webhook may repeat the name, so the real one is put back.
func Successor(obj *unstructured.Unstructured, create Create) (*unstructured.Unstructured, error) {
	alias, probe := "preview-"+rand.String(10), obj.DeepCopy()
	probe.SetName(alias)
	reply, err := create(probe)
	if err != nil {
		return nil, err
	}
	rename := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(alias), []byte(obj.GetName())) }
	data, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	successor := &unstructured.Unstructured{}
	if err := successor.UnmarshalJSON(rename(data)); err != nil {
		return nil, err
	}
	if successor.GroupVersionKind().GroupKind() == object.Secret {
		values, _ := successor.Object["data"].(map[string]any)
		for key, value := range values {
			text, _ := value.(string)
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil && len(plain) > 0 {
				values[key] = base64.StdEncoding.EncodeToString(rename(plain))
			}
		}
	}
	return successor, nil
}
