package status

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// The fields that [Patch] adds, and that a parent's schema may lack.
const (
	inStatus    = "status." + observedGeneration
	inCondition = "status.conditions." + observedGeneration
)

// Write passes the result of [Patch] to send, unless nothing has changed. If strict field validation
// refuses it only because the schema lacks observedGeneration, Write sends it again without that field.
func Write(read, parent client.Object, condition metav1.Condition, send func(patch []byte) error) error {
	patch, err := Patch(read, parent, condition)
	if err != nil || patch == nil {
		return err
	}
	err = send(patch)
	unknown := fail.UnknownFields(err)
	isCallers := func(path string) bool { return path != inStatus && path != inCondition }
	if len(unknown) == 0 || slices.ContainsFunc(unknown, isCallers) {
		return err
	}
	patch, err = without(patch, unknown)
	if err != nil {
		return err
	}
	return send(patch)
}

func without(patch []byte, unknown []string) ([]byte, error) {
	var content map[string]any
	if err := utiljson.Unmarshal(patch, &content); err != nil {
		return nil, err
	}
	status, _ := content["status"].(map[string]any)
	if slices.Contains(unknown, inStatus) {
		delete(status, observedGeneration)
	}
	if slices.Contains(unknown, inCondition) {
		conditions, _ := status["conditions"].([]any)
		for _, condition := range conditions {
			fields, _ := condition.(map[string]any)
			delete(fields, observedGeneration)
		}
	}
	return json.Marshal(content)
}
