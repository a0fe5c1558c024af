package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/direct"
)

// ForCluster returns an API that reads with clients of its own, since the kind
// mappings of a controller-runtime client go stale when a CRD changes.
func ForCluster(c cluster.Cluster, writer client.Client) (API, error) {
	r := &restReader{config: direct.Config(c), http: c.GetHTTPClient(), byKind: map[schema.GroupKind]restClients{}}
	clients, err := r.clients(schema.GroupKind{})
	r.discovery = &discovery{rest: clients.whole, known: map[schema.GroupVersionKind]Resource{}}
	return api{r, writer}, err
}

type restReader struct {
	*discovery
	config *rest.Config
	http   *http.Client

	mu sync.Mutex
	// byKind gives each kind a rate limiter of its own, as controller-runtime does.
	byKind map[schema.GroupKind]restClients
}

type restClients struct {
	whole    rest.Interface
	metadata metadata.Interface
}

func (r *restReader) clients(gk schema.GroupKind) (c restClients, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ok := r.byKind[gk]; ok {
		return c, nil
	}
	if c.metadata, err = metadata.NewForConfigAndClient(r.config, r.http); err != nil {
		return c, err
	}
	cfg := dynamic.ConfigFor(r.config)
	cfg.ContentType, cfg.AcceptContentTypes, cfg.GroupVersion = "application/json", "application/json", nil
	if c.whole, err = rest.UnversionedRESTClientForConfigAndClient(cfg, r.http); err == nil {
		r.byKind[gk] = c
	}
	return c, err
}

func (c restClients) request(res Resource, namespace string) *rest.Request {
	return c.whole.Get().AbsPath(prefix(res.GroupVersion())).NamespaceIfScoped(namespace, namespace != "").Resource(res.Plural)
}

// receive parses the reply once, where the dynamic client does so three times.
func receive(ctx context.Context, req *rest.Request, into any) error {
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	data, _ := result.Raw()
	if err := utiljson.Unmarshal(data, into); err != nil {
		return fmt.Errorf("decoding the reply: %w", err)
	}
	return nil
}

func (r *restReader) get(ctx context.Context, res Resource, namespace, name string) (*unstructured.Unstructured, error) {
	c, err := r.clients(res.GroupKind())
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{}
	return live, receive(ctx, c.request(res, namespace).Name(name), &live.Object)
}

func (r *restReader) page(ctx context.Context, res Resource, q Query) (client.ObjectList, error) {
	c, err := r.clients(res.GroupKind())
	if err != nil {
		return nil, err
	}
	if !q.Whole {
		return c.metadata.Resource(res.GVR()).Namespace(q.Namespace).List(ctx, q.Options)
	}
	var page struct {
		Metadata map[string]any   `json:"metadata"`
		Items    []map[string]any `json:"items"`
	}
	err = receive(ctx, c.request(res, q.Namespace).SpecificallyVersionedParams(&q.Options, metav1.ParameterCodec, metav1.SchemeGroupVersion), &page)
	list := &unstructured.UnstructuredList{Object: map[string]any{"metadata": page.Metadata}}
	for _, item := range page.Items {
		list.Items = append(list.Items, unstructured.Unstructured{Object: item})
	}
	return list, err
}

func (r *restReader) watch(ctx context.Context, res Resource, q Query) (watch.Interface, error) {
	c, err := r.clients(res.GroupKind())
	if err != nil {
		return nil, err
	}
	return c.metadata.Resource(res.GVR()).Namespace(q.Namespace).Watch(ctx, q.Options)
}
