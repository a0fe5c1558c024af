package direct

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Mapper puts a deadline on the lookups that the library makes in a RESTMapper. All lookups share
// the RESTMapper's lock, so once one has been left behind, the others fail at once until it returns.
type Mapper struct {
	meta.RESTMapper
	lookups watchdog
}

// NewMapper wraps m.
func NewMapper(m meta.RESTMapper) *Mapper { return &Mapper{RESTMapper: m} }

// Mapping is RESTMapping with a context.
func (m *Mapper) Mapping(ctx context.Context, gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return lookUp(ctx, m, func() (*meta.RESTMapping, error) { return m.RESTMapper.RESTMapping(gk, versions...) })
}

// RESTMapping implements meta.RESTMapper.
func (m *Mapper) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return m.Mapping(context.Background(), gk, versions...)
}

// KindFor implements meta.RESTMapper.
func (m *Mapper) KindFor(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return lookUp(context.Background(), m, func() (schema.GroupVersionKind, error) { return m.RESTMapper.KindFor(resource) })
}

func lookUp[T any](ctx context.Context, m *Mapper, ask func() (T, error)) (T, error) {
	var none, found T
	if m.lookups.stuck() {
		return none, errAbandoned
	}
	err := m.lookups.run(ctx, func(context.Context) (err error) {
		found, err = ask()
		return err
	})
	if errors.Is(err, errAbandoned) {
		return none, err
	}
	return found, err
}
