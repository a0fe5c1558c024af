package applyset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// Page sizes. Whole objects can be 1 MB each.
const (
	metadataPage = 500
	bodyPage     = 100
)

// api sends the requests that concern members. It does not use a
// controller-runtime client, whose kind mappings go stale when a CRD changes.
type api struct {
	*kinds
	rest    rest.Interface
	meta    metadata.Interface
	manager string
}

func newAPI(c cluster.Cluster, manager string) (*api, error) {
	cfg := direct.Config(c)
	meta, err := metadata.NewForConfigAndClient(cfg, c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	cfg = dynamic.ConfigFor(cfg)
	cfg.ContentType, cfg.AcceptContentTypes, cfg.GroupVersion = "application/json", "application/json", nil
	raw, err := rest.UnversionedRESTClientForConfigAndClient(cfg, c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return &api{kinds: &kinds{rest: raw, known: map[schema.GroupVersionKind]resource{}}, rest: raw, meta: meta, manager: manager}, nil
}

func at(req *rest.Request, res resource, namespace string) *rest.Request {
	return req.AbsPath(prefix(res.GroupVersion())).NamespaceIfScoped(namespace, namespace != "").Resource(res.plural)
}

func send(ctx context.Context, req *rest.Request) ([]byte, error) {
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func receive(ctx context.Context, req *rest.Request) (*unstructured.Unstructured, error) {
	data, err := send(ctx, req)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &u.Object); err != nil {
		return nil, err
	}
	return u, nil
}

// get returns nil if the object does not exist.
func (a *api) get(ctx context.Context, res resource, namespace, name string) (*unstructured.Unstructured, error) {
	live, err := receive(ctx, at(a.rest.Get(), res, namespace).Name(name))
	return live, client.IgnoreNotFound(err)
}

func (a *api) apply(ctx context.Context, res resource, obj *unstructured.Unstructured, force, dryRun bool) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	req := at(a.rest.Patch(types.ApplyPatchType), res, obj.GetNamespace()).Name(obj.GetName()).
		Param("fieldManager", a.manager).Param("force", strconv.FormatBool(force)).Body(data)
	if dryRun {
		req.Param("dryRun", metav1.DryRunAll)
	}
	live, err := receive(ctx, req)
	if apierrors.IsNotFound(err) && isGeneric(err) {
		a.forget(res.GroupKind())
	}
	return live, err
}

// isGeneric tells a 404 for the whole resource from one for a namespace or an object.
func isGeneric(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && (apierrors.IsUnexpectedServerError(err) || status.Status().Details == nil || status.Status().Details.Name == "")
}

// validateNew asks whether obj could be created if its name were free. The
// server validates and admits an object before it looks at the name.
func (a *api) validateNew(ctx context.Context, res resource, obj *unstructured.Unstructured) error {
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return err
	}
	_, err = send(ctx, at(a.rest.Post(), res, obj.GetNamespace()).Param("dryRun", metav1.DryRunAll).
		Param("fieldValidation", metav1.FieldValidationStrict).SetHeader("Content-Type", "application/json").Body(data))
	return client.IgnoreAlreadyExists(err)
}

func (a *api) patch(ctx context.Context, res resource, obj client.Object, kind types.PatchType, data []byte) (*unstructured.Unstructured, error) {
	return receive(ctx, at(a.rest.Patch(kind), res, obj.GetNamespace()).Name(obj.GetName()).
		Param("fieldManager", direct.Marker(a.manager)).Body(data))
}

// patchMeta changes the metadata of the version of obj that was read.
func (a *api) patchMeta(ctx context.Context, res resource, obj client.Object, change patch.Meta) (*unstructured.Unstructured, error) {
	data, err := change.Body(obj)
	if err != nil {
		return nil, err
	}
	return a.patch(ctx, res, obj, types.MergePatchType, data)
}

// listMeta lists in pages, and returns the list's resourceVersion.
func (a *api) listMeta(ctx context.Context, res resource, namespace string, opts metav1.ListOptions, each func(*metav1.PartialObjectMetadata)) (string, error) {
	opts.Limit = metadataPage
	for {
		page, err := a.meta.Resource(res.gvr()).Namespace(namespace).List(ctx, opts)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			page.Items[i].SetGroupVersionKind(res.GroupVersionKind)
			each(&page.Items[i])
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		opts.Continue, opts.ResourceVersion, opts.ResourceVersionMatch = page.Continue, "", ""
	}
}

// listBodies is listMeta for whole objects.
func (a *api) listBodies(ctx context.Context, res resource, namespace string, opts metav1.ListOptions, each func(*unstructured.Unstructured)) (string, error) {
	opts.Limit = bodyPage
	for {
		data, err := send(ctx, at(a.rest.Get(), res, namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion))
		if err != nil {
			return "", err
		}
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := utiljson.Unmarshal(data, &page); err != nil {
			return "", fmt.Errorf("decoding the list: %w", err)
		}
		for _, item := range page.Items {
			u := &unstructured.Unstructured{Object: item}
			u.SetGroupVersionKind(res.GroupVersionKind)
			each(u)
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		opts.Continue, opts.ResourceVersion, opts.ResourceVersionMatch = page.Metadata.Continue, "", ""
	}
}
