package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
	"sigs.k8s.io/json"

	"github.com/reconcilekit/reconcilekit/internal/direct"
)

// ForCluster returns an API that reads with clients of its own, since the kind
// mappings of a controller-runtime client go stale when a CRD changes.
func ForCluster(c cluster.Cluster, writer client.Client, namespaces []string) (API, error) {
	r := &restReader{config: direct.Config(c), http: c.GetHTTPClient(), byKind: map[schema.GroupKind]restClients{}}
	clients, err := r.clients(schema.GroupKind{})
	r.discovery = &discovery{rest: clients.whole, known: map[schema.GroupVersionKind]Resource{}}
	return api{r, writer, namespaces}, err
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
	ctx, cancel := direct.WithDeadline(ctx)
	defer cancel()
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

func (r *restReader) page(ctx context.Context, res Resource, q Query, visit func(client.Object)) (metav1.ListMeta, error) {
	c, err := r.clients(res.GroupKind())
	if err != nil {
		return metav1.ListMeta{}, err
	}
	ctx, cancel := direct.WithDeadline(ctx)
	defer cancel()
	if !q.Whole {
		page, err := c.metadata.Resource(res.GVR()).Namespace(q.Namespace).List(ctx, q.Options)
		if err != nil {
			return metav1.ListMeta{}, err
		}
		return visitAll(page, visit)
	}
	req := c.request(res, q.Namespace).SpecificallyVersionedParams(&q.Options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	reply, err := req.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = reply.Close() }()
	return decodePage(reply, visit)
}

// readAhead is how much of a page is read before its first object is visited. A
// usual page fits, so that a slow visit does not run into the request's deadline.
const readAhead = 4 << 20

// decodePage holds one object at a time, however large the page.
func decodePage(reply io.Reader, visit func(client.Object)) (page metav1.ListMeta, err error) {
	head, err := io.ReadAll(io.LimitReader(reply, readAhead))
	decoder := json.NewDecoderCaseSensitivePreserveInts(io.MultiReader(bytes.NewReader(head), reply))
	token := func() (t any) {
		if err == nil {
			t, err = decoder.Token()
		}
		return t
	}
	token() // the opening brace
	for err == nil && decoder.More() {
		field := token()
		switch {
		case err != nil:
		case field == "metadata":
			err = decoder.Decode(&page)
		case field != "items":
			err = decoder.Decode(new(any))
		case token() != nil: // the opening bracket, unless the items are null
			for err == nil && decoder.More() {
				obj := &unstructured.Unstructured{}
				if err = decoder.Decode(&obj.Object); err == nil {
					visit(obj)
				}
			}
			token() // the closing bracket
		}
	}
	// A reply that is cut short must not pass for a short list.
	token() // the closing brace
	if err != nil {
		return page, fmt.Errorf("reading the list: %w", err)
	}
	return page, nil
}

func (r *restReader) watch(ctx context.Context, res Resource, q Query) (watch.Interface, error) {
	c, err := r.clients(res.GroupKind())
	if err != nil {
		return nil, err
	}
	return c.metadata.Resource(res.GVR()).Namespace(q.Namespace).Watch(ctx, q.Options)
}
