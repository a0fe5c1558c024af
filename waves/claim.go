package waves

import (
	"context"
	"fmt"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// poll is how soon to look again where no event is known to come.
const poll = 2 * time.Second

// WithStorageClasses returns a copy of c that reads the StorageClass of a pending
// PersistentVolumeClaim, and passes the claim only if that class waits for the first
// consumer. If reading it is forbidden, the claim passes. A check that c has for claims stays.
func (c Checks) WithStorageClasses(classes client.Reader) Checks {
	all := Checks{object.PVC: func(ctx context.Context, claim *unstructured.Unstructured) (report.Status, error) {
		if !awaitsConsumer(claim) {
			return judge(object.PVC, claim)
		}
		return byClass(ctx, classes, text(claim, "spec", "storageClassName"))
	}}
	for gk, check := range c {
		if check != nil {
			all[gk] = check
		}
	}
	return all
}

func byClass(ctx context.Context, classes client.Reader, name string) (report.Status, error) {
	// Unstructured, because a manager's client would start a watch for a typed one.
	class := &unstructured.Unstructured{}
	class.SetGroupVersionKind(storagev1.SchemeGroupVersion.WithKind("StorageClass"))
	switch err := classes.Get(ctx, client.ObjectKey{Name: name}, class); {
	case apierrors.IsNotFound(err):
		return report.Status{Message: "its StorageClass " + name + " does not exist", RetryAfter: poll}, nil
	case apierrors.IsForbidden(err):
		return ready, nil // waiting could deadlock, if the claim binds only once a later Pod uses it
	case err != nil:
		return report.Status{}, fmt.Errorf("reading its StorageClass: %w", err)
	case text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer):
		return ready, nil
	}
	return waiting("it is not bound yet, and its StorageClass %s binds immediately", name), nil
}

// awaitsConsumer reports whether a claim has a class, and nothing has begun to
// bind it. With immediate binding, that state ends within moments.
func awaitsConsumer(claim *unstructured.Unstructured) bool {
	return text(claim, "status", "phase") == "Pending" &&
		text(claim, "spec", "storageClassName") != "" && text(claim, "spec", "volumeName") == "" &&
		!object.HasAnnotation(claim, "volume.kubernetes.io/selected-node") &&
		!object.HasAnnotation(claim, "volume.kubernetes.io/storage-provisioner")
}
