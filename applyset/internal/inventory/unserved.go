package inventory

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// This file is about a recorded kind that the server does not serve. Its objects are
// gone if its CRD is, but a CRD can also serve no version for a while.

// judgeUnserved returns an error if the CRD is there. If its CRD cannot
// be read, the pair stays in the record and holds nothing: the kind may well be gone for good.
func (v *Inventory) judgeUnserved(ctx context.Context, g *observe.Group) error {
	if object.IsBuiltIn(g.Kind.Group) {
		return nil
	}
	if res, err := v.View.API.Find(ctx, g.Kind.WithVersion("")); err == nil && !res.Namespaced && g.Namespace != "" {
		return nil // it was defined anew with another scope
	}
	crd, err := findCRD(ctx, v.View.API, g.Kind)
	switch {
	case apierrors.IsForbidden(err):
		v.View.NoteUnserved(g)
		return nil
	case errors.Is(err, kube.ErrNotServed):
		return nil
	case err != nil:
		return fmt.Errorf("looking for its CRD: %w", err)
	case crd != nil && crd.DeletionTimestamp == nil && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established):
		return fmt.Errorf("its CRD %s serves no version, so members of that kind cannot be seen", crd.Name)
	}
	return nil
}

// findCRD returns nil if there is none. The usual name comes first, as that needs no permission to list.
func findCRD(ctx context.Context, api kube.API, gk schema.GroupKind) (*apiextensionsv1.CustomResourceDefinition, error) {
	res, err := api.Find(ctx, object.CRD.WithVersion("v1"))
	if err != nil {
		return nil, err
	}
	get := func(name string) (*apiextensionsv1.CustomResourceDefinition, error) {
		live, err := api.Get(ctx, res, "", name)
		if live == nil {
			return nil, err
		}
		if defined, _ := object.Defines(live); defined != gk {
			return nil, nil
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		return crd, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, crd)
	}
	usual, _ := meta.UnsafeGuessKindToResource(gk.WithVersion(""))
	if crd, err := get(usual.GroupResource().String()); crd != nil || err != nil {
		return crd, err
	}
	var names []string
	_, err = api.List(ctx, kube.Query{Kind: res.GroupVersionKind}, func(obj client.Object) {
		if _, group, _ := strings.Cut(obj.GetName(), "."); group == gk.Group {
			names = append(names, obj.GetName())
		}
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if crd, err := get(name); crd != nil || err != nil {
			return crd, err
		}
	}
	return nil, nil
}
