// Package status works out the patch for the status of a parent of any type. It sends no request itself.
package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

const observedGeneration = "observedGeneration"

// Patch returns a merge patch from read's status to parent's with the condition and
// its generation set, or nil if the two are the same. The patch is pinned to parent's resourceVersion.
func Patch(read, parent client.Object, condition metav1.Condition) ([]byte, error) {
	before, errBefore := of(read)
	after, errAfter := of(parent)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	err := setCondition(after, condition)
	if err != nil {
		return nil, err
	}
	_, untyped := parent.(runtime.Unstructured)
	if _, has := after[observedGeneration]; has || !untyped {
		after[observedGeneration] = condition.ObservedGeneration
	}
	// Only a Go type tells whether the server keeps observedGeneration. Without one, its absence alone is no change.
	if untyped && reflect.DeepEqual(before, withoutAddedGeneration(before, after, condition.Type)) {
		return nil, nil
	}
	after[observedGeneration] = condition.ObservedGeneration
	if !untyped {
		after, err = fit(after, parent)
		if err != nil {
			return nil, err
		}
	}
	if reflect.DeepEqual(before, after) {
		return nil, nil
	}
	return json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": parent.GetResourceVersion()},
		"status":   withRemovals(before, after),
	})
}

// withoutAddedGeneration returns a copy of after whose condition has an observedGeneration only if it had one before.
func withoutAddedGeneration(before, after map[string]any, conditionType string) map[string]any {
	after = runtime.DeepCopyJSON(after)
	if _, had := conditionIn(before, conditionType)[observedGeneration]; !had {
		delete(conditionIn(after, conditionType), observedGeneration)
	}
	return after
}

// conditionIn returns the condition of that type, not a copy, or nil.
func conditionIn(status map[string]any, conditionType string) map[string]any {
	all, _ := status["conditions"].([]any)
	for _, item := range all {
		if fields, _ := item.(map[string]any); fields["type"] == conditionType {
			return fields
		}
	}
	return nil
}

// allAre begins the message of a Ready condition that a Kit has set to true.
const allAre = "all objects are "

// WasReady reports whether obj has a Ready condition that a Kit has set to true.
func WasReady(obj client.Object) bool {
	status, _ := of(obj)
	message, _ := conditionIn(status, "Ready")["message"].(string)
	return strings.HasPrefix(message, allAre)
}

// of returns a copy of obj's status, which is never nil.
func of(obj any) (map[string]any, error) {
	content, err := object.Content(obj)
	if status, ok := content["status"].(map[string]any); ok {
		return status, nil
	}
	return map[string]any{}, err
}

// setCondition leaves the other conditions as they are, since they need not be metav1.Conditions.
func setCondition(status map[string]any, condition metav1.Condition) error {
	all, ok := status["conditions"].([]any)
	if !ok && status["conditions"] != nil {
		return errors.New("status.conditions is not a list")
	}
	i := slices.IndexFunc(all, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fields["type"] == condition.Type
	})
	var one []metav1.Condition
	if i < 0 {
		i, all = len(all), append(all, map[string]any{})
	} else {
		one = make([]metav1.Condition, 1)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(all[i].(map[string]any), &one[0]); err != nil {
			return fmt.Errorf("reading its %s condition: %w", condition.Type, err)
		}
	}
	meta.SetStatusCondition(&one, condition)
	fields, err := object.Content(one[0])
	maps.Copy(all[i].(map[string]any), fields)
	status["conditions"] = all
	return err
}

// fit drops what parent's Go type has no field for, which would count as a change in every pass.
func fit(status map[string]any, parent client.Object) (map[string]any, error) {
	data, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return nil, err
	}
	typed := reflect.New(reflect.TypeOf(parent).Elem()).Interface()
	if err := json.Unmarshal(data, typed); err != nil {
		return nil, fmt.Errorf("its type cannot hold the condition and the generation: %w", err)
	}
	return of(typed)
}

// withRemovals returns all of after, with a null for each field that only before has. A
// plain difference would leave out a required field that is still at its zero value.
func withRemovals(before, after map[string]any) map[string]any {
	patch := maps.Clone(after)
	for key, old := range before {
		was, _ := old.(map[string]any)
		if is, ok := after[key].(map[string]any); ok {
			patch[key] = withRemovals(was, is)
		} else {
			patch[key] = after[key]
		}
	}
	return patch
}
