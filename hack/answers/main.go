// Command answers provokes each refusal that package internal/fail reads, on a control plane
// of its own, and stores the server's answers as that package's test data.
//
// Usage, from the module's root: make record-answers
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func main() {
	log.SetFlags(0)
	ctrllog.SetLogger(logr.Discard())
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	cluster, err := clustertest.Start(ctx, clustertest.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	server, err := discovery.NewDiscoveryClientForConfig(cluster.Config())
	if err != nil {
		return err
	}
	version, err := server.ServerVersion()
	if err != nil {
		return err
	}
	person := client.WithFieldOwner(cluster.Client(), "person")
	r := &recorder{ctx: ctx, cluster: cluster, client: person, answers: map[string]metav1.Status{}}
	for _, provoke := range []func(){r.validation, r.conflicts, r.quotas, r.permissions, r.webhooks, r.policy, r.schemas, r.versions} {
		provoke()
	}
	if r.err != nil {
		return r.err
	}
	data, err := yaml.Marshal(r.answers)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(version.GitVersion, "v")
	path := filepath.Join("internal", "fail", "testdata", name+".yaml")
	log.Printf("%d answers in %s", len(r.answers), path)
	header := fmt.Appendf(nil, "# What kube-apiserver %s answered. Do not edit: run make record-answers.\n", name)
	return os.WriteFile(path, append(header, data...), 0o644)
}

// recorder does nothing more after its first error.
type recorder struct {
	ctx     context.Context
	cluster *clustertest.Cluster
	client  client.Client
	answers map[string]metav1.Status
	err     error
}

// request can be sent more than once.
type request func() error

// retry sends until check accepts the outcome, as the server takes in a CRD, a webhook or a policy with a delay.
func (r *recorder) retry(send request, check func(error) error) {
	for deadline := time.Now().Add(time.Minute); r.err == nil; time.Sleep(50 * time.Millisecond) {
		err := check(send())
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			r.err = err
		}
	}
}

// prepare sends requests that must succeed.
func (r *recorder) prepare(requests ...request) {
	for _, send := range requests {
		r.retry(send, func(err error) error { return err })
	}
}

// record stores the first answer that has the code.
func (r *recorder) record(name string, code int32, send request) {
	r.retry(send, func(err error) error {
		var answer apierrors.APIStatus
		if !errors.As(err, &answer) || answer.Status().Code != code {
			return errors.Join(fmt.Errorf("%s: the server does not answer %d", name, code), err)
		}
		r.answers[name] = answer.Status()
		return nil
	})
}

// placed returns a copy, which is in the default namespace if it names none. The client ignores that for a cluster-scoped kind.
func placed(obj *rig.Object) *rig.Object {
	if obj.GetNamespace() == "" {
		return rig.In("default", obj)
	}
	return obj.DeepCopy()
}

func (r *recorder) create(obj *rig.Object, opts ...client.CreateOption) request {
	return func() error { return r.client.Create(r.ctx, placed(obj), opts...) }
}

func (r *recorder) delete(obj *rig.Object) request {
	return func() error { return r.client.Delete(r.ctx, placed(obj)) }
}

func (r *recorder) apply(obj *rig.Object, opts ...client.ApplyOption) request {
	return func() error {
		return r.client.Apply(r.ctx, client.ApplyConfigurationFromUnstructured(placed(obj)), append(opts, client.FieldOwner("operator"))...)
	}
}

// patch sends a merge patch, written as YAML, to the object or to a subresource.
func (r *recorder) patch(obj *rig.Object, subresource, text string) request {
	return func() error {
		data, err := json.Marshal(rig.YAML("%s", text).Object)
		if err != nil {
			return err
		}
		patch, strict := client.RawPatch(types.MergePatchType, data), client.FieldValidation("Strict")
		if subresource == "" {
			return r.client.Patch(r.ctx, placed(obj), patch, strict)
		}
		return r.client.SubResource(subresource).Patch(r.ctx, placed(obj), patch, strict)
	}
}
