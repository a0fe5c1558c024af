// Package direct makes clients that write as the caller's does, and never read from a cache.
package direct

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Config returns the cluster's configuration, for reads. An unset rate limit means
// none, as in controller-runtime's GetConfig: our concurrency is bounded anyway.
func Config(c cluster.Cluster) *rest.Config {
	cfg := rest.CopyConfig(c.GetConfig())
	if cfg.QPS == 0 {
		cfg.QPS = -1
	}
	cfg.WarningHandler, cfg.WarningHandlerWithContext = nil, rest.NoWarnings{}
	return cfg
}

// Marker returns the field manager for patches that stand in for an apply. The
// next apply takes its fields over, and drops those that are not desired.
func Marker(name string) string { return name + "-marker" }

// Restarter returns the field manager for restarts.
func Restarter(name string) string { return name + "-restart" }

// Resizer returns the field manager for resizes.
func Resizer(name string) string { return name + "-resize" }

// Client is [Join] for a cluster's own client.
func Client(c cluster.Cluster, name string) (client.Client, error) {
	reader, err := client.New(Config(c), client.Options{HTTPClient: c.GetHTTPClient(), Scheme: c.GetScheme(), Mapper: c.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	return Join(c.GetClient(), reader, name), nil
}

// Join returns a client that writes through c and reads through reader. Each request has
// a deadline, and starts no informer. Unless a write names a field manager, it has one of
// its own, since what it writes must outlast any apply: a parent may itself be a member.
func Join(c client.Client, reader client.Reader, name string) client.Client {
	mapper := NewMapper(c.RESTMapper())
	return joined{
		Client: client.WithFieldOwner(c, name+"-applyset"),
		reader: boundedReader{reader, &guard{scheme: c.Scheme(), mapper: mapper}},
		writes: &guard{scheme: c.Scheme(), mapper: mapper},
	}
}

type joined struct {
	client.Client
	reader client.Reader
	writes *guard
}

// Reader returns r with a deadline on each request.
func Reader(r client.Reader) client.Reader { return boundedReader{r, &guard{}} }

type boundedReader struct {
	reader client.Reader
	reads  *guard
}

func (b boundedReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return send(ctx, b.reads, obj, func(ctx context.Context, obj client.Object) error {
		return b.reader.Get(ctx, key, obj, opts...)
	})
}

func (b boundedReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return send(ctx, b.reads, list, func(ctx context.Context, list client.ObjectList) error {
		return b.reader.List(ctx, list, opts...)
	})
}

func (j joined) RESTMapper() meta.RESTMapper { return j.writes.mapper }

func (j joined) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return j.reader.Get(ctx, key, obj, append(slices.Clip(opts), NoInformer)...)
}

func (j joined) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return j.reader.List(ctx, list, append(slices.Clip(opts), NoInformer)...)
}

func (j joined) Status() client.SubResourceWriter { return boundedStatus{j.Client.Status(), j.writes} }

type boundedStatus struct {
	client.SubResourceWriter
	writes *guard
}

func (b boundedStatus) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return send(ctx, b.writes, obj, func(ctx context.Context, obj client.Object) error {
		return b.SubResourceWriter.Patch(ctx, obj, patch, append(slices.Clip(opts), NoInformer)...)
	})
}

func (j joined) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return send(j.quiet(ctx, obj), j.writes, obj, func(ctx context.Context, obj client.Object) error {
		return j.Client.Create(ctx, obj, append(slices.Clip(opts), NoInformer)...)
	})
}

func (j joined) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return send(j.quiet(ctx, obj), j.writes, obj, func(ctx context.Context, obj client.Object) error {
		return j.Client.Patch(ctx, obj, patch, append(slices.Clip(opts), NoInformer)...)
	})
}

func (j joined) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return send(j.quiet(ctx, obj), j.writes, obj, func(ctx context.Context, obj client.Object) error {
		return j.Client.Delete(ctx, obj, append(slices.Clip(opts), NoInformer)...)
	})
}

// quiet takes the logger away for a write to a Secret. The client logs the
// server's warnings there, and a webhook's warning may quote the data.
func (j joined) quiet(ctx context.Context, obj client.Object) context.Context {
	if gvk, _ := object.Kind(obj, j.Scheme()); gvk.GroupKind() == object.Secret {
		return logr.NewContext(ctx, logr.Discard())
	}
	return ctx
}
