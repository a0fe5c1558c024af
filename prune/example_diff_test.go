package prune_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/prune"
)

func ExampleDiff() {
	named := func(name string) client.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	}
	desired := []client.Object{named("shard-0"), named("shard-1")}
	live := []client.Object{named("shard-3"), named("shard-0"), named("shard-2")}

	extra, err := prune.Diff(nil, desired, live)
	if err != nil {
		log.Fatal(err)
	}
	for _, obj := range extra {
		fmt.Println(obj.GetName())
	}
	// Output:
	// shard-2
	// shard-3
}
