package applyset_test

import (
	"fmt"
	"log"

	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/reconcilekit/reconcilekit/applyset"
)

func ExampleFromApplyConfigurations() {
	desired, err := applyset.FromApplyConfigurations(
		corev1ac.ConfigMap("settings", "shop").WithData(map[string]string{"color": "blue"}),
		corev1ac.ServiceAccount("web", "shop"),
	)
	if err != nil {
		log.Fatal(err)
	}
	for _, obj := range desired {
		fmt.Println(obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName())
	}
	// Output:
	// ConfigMap settings
	// ServiceAccount web
}
