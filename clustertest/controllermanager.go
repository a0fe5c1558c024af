package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The workload controllers are left out: with no nodes they would keep every
// workload unready, and overwrite the status that a test sets.
const defaultControllers = "garbage-collector-controller,namespace-controller," +
	"persistentvolumeclaim-protection-controller,ttl-after-finished-controller," +
	"clusterrole-aggregation-controller,serviceaccount-controller"

func enablesStatefulSets(controllers []string) bool {
	has := func(names ...string) bool { return sets.New(controllers...).HasAny(names...) }
	return has("statefulset-controller", "statefulset", "*") && !has("-statefulset-controller", "-statefulset")
}

func (c *Cluster) startControllerManager(ctx context.Context, extra []string) error {
	path, cut, err := tether(c.dir, filepath.Join(c.binaries, controllerManagerProgram))
	if err != nil {
		return fmt.Errorf("prepare kube-controller-manager: %w", err)
	}
	var log logTail
	cmd := exec.Command(path,
		"--kubeconfig="+c.Kubeconfig(),
		"--controllers="+strings.Join(append([]string{defaultControllers}, extra...), ","),
		// envtest's key, without which the token controller does not start when it is asked for.
		"--service-account-private-key-file="+filepath.Join(c.dir, "certs", "sa-signer.key"),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
	)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &log, &log, ownProcessGroup()
	if err := cmd.Start(); err != nil {
		cut()
		return fmt.Errorf("start kube-controller-manager: %w", err)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		cancel(errors.Join(errors.New("it exited"), cmd.Wait()))
	}()
	c.cleanups = append(c.cleanups, func() error {
		cut()
		_ = cmd.Process.Kill() // for systems without a tether; it may be dead already
		<-exited
		return nil
	})

	if err := c.awaitGarbageCollector(ctx); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return log.explain(controllerManagerProgram, err)
	}
	return nil
}

// awaitGarbageCollector waits until an object with a missing owner is deleted.
// With no port open, there is no health check to ask.
func (c *Cluster) awaitGarbageCollector(ctx context.Context) error {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace:       metav1.NamespaceSystem,
		Name:            "clustertest-probe",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "missing", UID: uuid.NewUUID()}},
	}}
	created := false
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if !created {
			// NotFound means that the namespace is not there yet.
			err := c.client.Create(ctx, probe)
			created = err == nil
			return false, client.IgnoreNotFound(err)
		}
		err := c.client.Get(ctx, client.ObjectKeyFromObject(probe), probe)
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	})
	if err != nil {
		return fmt.Errorf("wait for the garbage collector: %w", err)
	}
	return nil
}
