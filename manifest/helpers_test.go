package manifest_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/manifest"
)

// configMap takes four lines, and ends inside metadata.
func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n", name)
}

func read(text string) ([]client.Object, error) {
	return manifest.Read(strings.NewReader(text), "in.yaml")
}

func contents(t *testing.T, text string) []map[string]any {
	t.Helper()
	objects, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	var result []map[string]any
	for _, obj := range objects {
		result = append(result, obj.(*unstructured.Unstructured).Object)
	}
	return result
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func wantNames(t *testing.T, objects []client.Object, err error, want string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	wantEqual(t, strings.Join(names, " "), want)
}

// wantRefusal checks that there is no partial result, and that the error is an
// *Error that starts with place and mentions cause.
func wantRefusal(t *testing.T, objects []client.Object, err error, place, cause string) {
	t.Helper()
	var fault *manifest.Error
	if objects != nil || !errors.As(err, &fault) {
		t.Fatalf("got %d objects and error %v, want only an *Error", len(objects), err)
	}
	if !strings.HasPrefix(err.Error(), place) || !strings.Contains(fault.Err.Error(), cause) {
		t.Errorf("got %q, want %q at %q", err, cause, place)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}
