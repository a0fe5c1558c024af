package clustertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// StandInOptions configures [StandIn].
type StandInOptions struct {
	// Ready does as [Cluster.MarkReady] after each write to a workload. Leave it
	// off if the tests set that status themselves.
	Ready bool
}

// StandIn returns a copy of cfg for a plain envtest, which runs no controllers. Each
// delete that is sent with it ends, as it would on a cluster: the finalizers of
// foreground deletion, of orphaning and of a PersistentVolumeClaim's protection
// are removed. Dependents are not collected.
//
// The work is done before the request returns, so there is nothing to start, stop or wait for.
func StandIn(cfg *rest.Config, opts StandInOptions) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	connect := sync.OnceValues(func() (client.Client, error) {
		return client.New(cfg, client.Options{})
	})
	return wrap(cfg, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		r := describe(req)
		kinds := workloadKinds()
		workload := slices.IndexFunc(kinds, func(w workloadKind) bool {
			return w.resource.Group == r.Group && w.resource.Resource == r.Resource
		})
		deletes := strings.HasPrefix(r.Verb, "delete")
		resp, err := next.RoundTrip(req)
		if err != nil || resp.StatusCode >= http.StatusMultipleChoices || !r.IsWrite() ||
			!deletes && (!opts.Ready || workload < 0 || r.Subresource != "" && r.Subresource != "scale") {
			return resp, err
		}
		c, err := connect()
		switch {
		case err != nil:
		case deletes:
			err = finishDeletion(req.Context(), c, r)
		default:
			err = readyReply(c, kinds[workload], r, next, req, resp)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("stand in for the controllers after %s: %w", r, err), resp.Body.Close())
		}
		return resp, nil
	})
}

// finishDeletion removes the finalizers that only kube-controller-manager would.
func finishDeletion(ctx context.Context, c client.Client, r Request) error {
	gvk, err := c.RESTMapper().KindFor(schema.GroupVersionResource{Group: r.Group, Resource: r.Resource})
	if err != nil {
		return err
	}
	var only client.MatchingFields
	if r.Name != "" {
		only = client.MatchingFields{"metadata.name": r.Name}
	}
	return retry.OnError(retry.DefaultBackoff, func(err error) bool { return errors.Is(err, report.ErrStale) }, func() error {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		err := c.List(ctx, list, client.InNamespace(r.Namespace), only)
		for i := 0; err == nil && i < len(list.Items); i++ {
			if obj := &list.Items[i]; obj.DeletionTimestamp != nil {
				obj.SetGroupVersionKind(gvk)
				err = patch.Send(ctx, c, obj, patch.WithoutFinalizers(obj, []string{
					metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, "kubernetes.io/pvc-protection"}))
			}
		}
		return err
	})
}

// readyReply marks the workload ready, and puts that version in the reply. With
// the earlier one, the writer's next update would meet a conflict.
func readyReply(c client.Client, kind workloadKind, r Request, next http.RoundTripper, req *http.Request, resp *http.Response) error {
	data, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return err
	}
	resp.Body = io.NopCloser(bytes.NewReader(data))
	var written metav1.PartialObjectMetadata
	if !decode(data, &written) {
		return errors.New("the reply is neither JSON nor protobuf")
	}
	err = (&Cluster{client: c}).markReady(req.Context(), kind, client.ObjectKeyFromObject(&written), func(live client.Object) bool {
		job, isJob := live.(*batchv1.Job)
		return live.GetDeletionTimestamp() == nil && (!isJob || !ptr.Deref(job.Spec.Suspend, false))
	})
	if err != nil && !errors.Is(err, errFinal) || r.Subresource != "" {
		return client.IgnoreNotFound(err)
	}
	get := req.Clone(req.Context())
	get.Method, get.Body, get.GetBody, get.ContentLength, get.URL.RawQuery = http.MethodGet, nil, nil, 0, ""
	if r.Verb == "create" {
		get.URL.Path = path.Join(get.URL.Path, written.Name)
	}
	fresh, err := next.RoundTrip(get)
	if err != nil {
		return err
	}
	if fresh.StatusCode != http.StatusOK {
		return fresh.Body.Close() // it is gone already, and the first reply stands
	}
	resp.Header, resp.Body, resp.ContentLength = fresh.Header, fresh.Body, fresh.ContentLength
	return nil
}
