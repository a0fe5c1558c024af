package status_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/status"
)

var ready = metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Done", Message: "done", ObservedGeneration: 2,
	LastTransitionTime: metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))}

// The condition ready as YAML, without and with its generation.
const (
	bare    = `type: Ready, status: "True", reason: Done, message: done, lastTransitionTime: "2020-01-01T00:00:00Z"`
	current = bare + `, observedGeneration: 2`
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func parent[T any](t *testing.T, status string) *T {
	return decode[*T](t, `{apiVersion: example.com/v1, kind: App, metadata: {name: app, resourceVersion: "7"}, status: `+status+`}`)
}

func untyped(t *testing.T, status string) client.Object {
	return parent[unstructured.Unstructured](t, status)
}

// patchOf returns the patch that sets a status, or "" for none.
func patchOf(t *testing.T, status string) string {
	if status == "" {
		return ""
	}
	data, err := json.Marshal(decode[any](t, `{metadata: {resourceVersion: "7"}, status: `+status+`}`))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPatchOfAnUnstructuredParent(t *testing.T) {
	const upToDate = `{observedGeneration: 2, conditions: [{` + current + `}]}`
	for name, c := range map[string]struct{ read, now, want string }{
		"no status yet":  {read: `null`, want: upToDate},
		"up to date":     {read: upToDate},
		"old generation": {read: `{observedGeneration: 1, conditions: [{` + current + `}]}`, want: upToDate},

		"old generation in the condition": {read: `{conditions: [{` + bare + `, observedGeneration: 1}]}`, want: upToDate},
		"the server keeps no generation":  {read: `{conditions: [{` + current + `}]}`},
		"nor one in a condition":          {read: `{conditions: [{` + bare + `}]}`},
		"the time stays while the status does": {
			read: `{conditions: [{type: Ready, status: "True", reason: Old, lastTransitionTime: "2019-01-01T00:00:00Z"}]}`,
			want: strings.Replace(upToDate, "2020", "2019", 1)},
		"the time moves with the status": {
			read: `{conditions: [{type: Ready, status: "False", lastTransitionTime: "2019-01-01T00:00:00Z"}]}`, want: upToDate},
		"other conditions and unknown fields stay": {
			read: `{conditions: [{type: Backup, lastProbeTime: never}, {type: Ready, severity: low}]}`,
			want: `{observedGeneration: 2, conditions: [{type: Backup, lastProbeTime: never}, {` + current + `, severity: low}]}`},
		"the caller changes and removes fields": {
			read: `{conditions: [{` + current + `}], gone: 1, nested: {old: 1, same: 2}}`,
			now:  `{conditions: [{` + current + `}], nested: {new: 3, same: 2}}`,
			want: `{observedGeneration: 2, conditions: [{` + current + `}], gone: null, nested: {new: 3, old: null, same: 2}}`},
	} {
		t.Run(name, func(t *testing.T) {
			if c.now == "" {
				c.now = c.read
			}
			now := untyped(t, c.now)
			got, err := status.Patch(untyped(t, c.read), now, ready)
			if want := patchOf(t, c.want); err != nil || string(got) != want {
				t.Errorf("got %v and\n%s, want\n%s", err, got, want)
			}
			if fmt.Sprint(now) != fmt.Sprint(untyped(t, c.now)) {
				t.Errorf("the parent was changed to %v", now)
			}
		})
	}
}

// A ReplicaSet has an observedGeneration in its status but not in its conditions, and replicas has no omitempty.
func TestPatchHoldsOnlyWhatATypeHasFieldsFor(t *testing.T) {
	const stored = `{replicas: 0, observedGeneration: 2, conditions: [{` + bare + `}]}`
	for read, want := range map[string]string{`{}`: stored, `{conditions: [{` + bare + `}]}`: stored, stored: ""} {
		got, err := status.Patch(parent[appsv1.ReplicaSet](t, read), parent[appsv1.ReplicaSet](t, read), ready)
		if err != nil || string(got) != patchOf(t, want) {
			t.Errorf("%s: got %v and %s, want %s", read, err, got, want)
		}
	}
}

func TestPatchRefusesAStatusThatCannotHoldTheCondition(t *testing.T) {
	for read, want := range map[string]string{
		`{conditions: {Ready: true}}`:                "not a list",
		`{conditions: [{type: Ready, status: [1]}]}`: "reading its Ready condition",
	} {
		if _, err := status.Patch(untyped(t, read), untyped(t, read), ready); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", read, err, want)
		}
	}
}

func TestWriteLeavesOutAGenerationThatStrictValidationRefuses(t *testing.T) {
	const top, inCondition = `unknown field "status.observedGeneration"`, `unknown field "status.conditions[0].observedGeneration"`
	strict := func(fields ...string) error {
		return apierrors.NewBadRequest("strict decoding error: " + strings.Join(fields, ", "))
	}
	for name, c := range map[string]struct {
		answer error
		// second is the status in the second patch, if there is one.
		second string
	}{
		"accepted":                {},
		"in the status":           {strict(top), `{conditions: [{` + current + `}]}`},
		"in the condition":        {strict(inCondition), `{observedGeneration: 2, conditions: [{` + bare + `}]}`},
		"in both":                 {strict(inCondition, top), `{conditions: [{` + bare + `}]}`},
		"a field of the caller's": {answer: strict(top, `unknown field "status.typo"`)},
		"another failure":         {answer: apierrors.NewServiceUnavailable("down")},
	} {
		t.Run(name, func(t *testing.T) {
			var sent []string
			err := status.Write(untyped(t, `{}`), untyped(t, `{}`), ready, func(patch []byte) error {
				sent = append(sent, string(patch))
				if len(sent) == 1 {
					return c.answer
				}
				return nil
			})
			wantErr := c.answer
			if c.second != "" {
				wantErr = nil
			}
			if got, want := strings.Join(sent[1:], ""), patchOf(t, c.second); got != want || !errors.Is(err, wantErr) {
				t.Errorf("got %v and then %s, want %v and %s", err, got, wantErr, want)
			}
		})
	}
}

func TestWasReady(t *testing.T) {
	for stored, want := range map[string]bool{
		`null`:                 false,
		`{conditions: broken}`: false,
		`{conditions: [{type: Ready, message: all objects are ready}]}`:                true,
		`{conditions: [7, {type: Ready, message: all objects are applied}]}`:           true,
		`{conditions: [{type: Ready, status: "True", message: set by somebody else}]}`: false,
		`{conditions: [{type: Backup, message: all objects are saved}]}`:               false,
	} {
		if got := status.WasReady(untyped(t, stored)); got != want {
			t.Errorf("%s: got %v", stored, got)
		}
	}
}
