package dryrun_test

import (
	"encoding/base64"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestASuccessorHasItsRealNameWhereverAWebhookPutIt(t *testing.T) {
	admit := func(obj *unstructured.Unstructured) *unstructured.Unstructured {
		obj.SetLabels(map[string]string{"of": obj.GetName()})
		obj.Object["data"] = map[string]any{"host": base64.StdEncoding.EncodeToString([]byte(obj.GetName() + ".svc"))}
		return obj
	}
	secret := object.Named(report.Ref{Kind: "Secret", Namespace: "ns", Name: "db"}, "v1")
	got, err := dryrun.Successor(secret, func(probe *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if probe.GetName() == "db" {
			t.Error("it was sent under the name that is taken")
		}
		return admit(probe), nil
	})
	if want := admit(secret); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}
