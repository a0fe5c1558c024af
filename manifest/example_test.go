package manifest_test

import (
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/reconcilekit/reconcilekit/manifest"
)

//go:embed testdata/shop
var files embed.FS

func ExampleReadFS() {
	objects, err := manifest.ReadFS(files, "testdata/shop")
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, obj := range objects {
		fmt.Println(obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName())
	}
	// Output:
	// Namespace shop
	// Deployment web
	// Service web
}

func ExampleRead() {
	const text = `
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    version: 1.10
    canary: yes
`
	objects, err := manifest.Read(strings.NewReader(text), "settings.yaml")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(objects[0].GetLabels())
	// Output: map[canary:yes version:1.10]
}

func ExampleError() {
	const text = `apiVersion: v1
kind: Namespace
metadata:
  name: shop
  name: store
`
	_, err := manifest.Read(strings.NewReader(text), "shop.yaml")
	var fault *manifest.Error
	if errors.As(err, &fault) {
		fmt.Println(fault.File, fault.Line)
		fmt.Println(fault)
	}
	// Output:
	// shop.yaml 5
	// shop.yaml:5: duplicate key "name", first set on line 4
}
