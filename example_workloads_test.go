package reconcilekit_test

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func ExampleKit_Inputs() {
	_ = func(ctx context.Context, kit *reconcilekit.Kit, db client.Object) (*corev1.Secret, error) {
		certificate := &corev1.Secret{}
		err := kit.Inputs(db).Get(ctx, client.ObjectKey{Namespace: db.GetNamespace(), Name: "db-tls"}, certificate)
		return certificate, err
	}
}

func ExampleOptions_workloads() {
	var opts reconcilekit.Options

	opts.RestartOnChange = true

	opts.GrowVolumes = true

	opts.Apply.BeforeChange = func(ctx context.Context, change report.Change) (report.Status, error) {
		if change.RestartReason != "" && time.Now().UTC().Weekday() != time.Sunday {
			return report.Status{Message: "it restarts on Sunday: " + change.RestartReason, RetryAfter: time.Hour}, nil
		}
		return report.Status{Done: true}, nil
	}
}

func ExampleConfig_explain() {
	_ = func(mgr manager.Manager) (*reconcilekit.Kit, error) {
		config := reconcilekit.Config{Checks: workloads.Explain(mgr.GetAPIReader())}
		return reconcilekit.New(mgr, "db-operator", config)
	}
}

func ExampleOptions_managedKeys() {
	var opts reconcilekit.Options
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "db-credentials", Annotations: map[string]string{
			reconcilekit.GenerateAnnotation:    "1",
			reconcilekit.ManagedKeysAnnotation: "host,port",
		}},
		StringData: map[string]string{"host": "db.shop.svc", "port": "5432"},
	}
	opts.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte(rand.Text())}, nil
	}
	_ = secret
}
