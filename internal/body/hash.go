package body

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Digest returns a stable digest of a body, fit to be published. It leaves out
// a Secret's values, which could be guessed from it.
func Digest(content map[string]any, gk schema.GroupKind) (string, error) {
	if data, ok := content["data"].(map[string]any); ok && gk == object.Secret {
		content, data = maps.Clone(content), maps.Clone(data)
		for key := range data {
			data[key] = nil
		}
		content["data"] = data
	}
	text, err := json.Marshal(content)
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:16]), err
}

// Hasher hashes for this process only. It is the main cost of an idle pass, so
// it avoids JSON, sorting and allocation where it can.
type Hasher struct {
	seed    maphash.Seed
	buffers *sync.Pool
}

// NewHasher returns a Hasher with a random seed.
func NewHasher() Hasher {
	return Hasher{maphash.MakeSeed(), &sync.Pool{New: func() any { return new([]byte) }}}
}

// Object hashes the content of obj.
func (h Hasher) Object(obj client.Object) uint64 {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return h.Value(u.Object)
	}
	// Only in k8s.io/api do these methods surely cover the whole object, not just an embedded part.
	if message, ok := obj.(protobuf); ok && strings.HasPrefix(reflect.TypeOf(obj).Elem().PkgPath(), "k8s.io/api/") {
		buffer := h.buffers.Get().(*[]byte)
		defer h.buffers.Put(buffer)
		size := message.Size()
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		if n, err := message.MarshalToSizedBuffer(*buffer); err == nil && n == size {
			return maphash.Bytes(h.seed, *buffer)
		}
	}
	return h.Value(obj)
}

type protobuf interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// Value hashes a JSON value. The constants keep values of different types apart.
func (h Hasher) Value(v any) uint64 {
	switch v := v.(type) {
	case string:
		return maphash.String(h.seed, v)
	case map[string]any:
		var sum uint64
		for key, value := range v {
			sum += h.Join(maphash.String(h.seed, key), h.Value(value))
		}
		return h.Join(1, sum)
	case []any:
		sum := uint64(2)
		for _, item := range v {
			sum = h.Join(sum, h.Value(item))
		}
		return sum
	case int64:
		return h.Join(3, uint64(v))
	case float64:
		return h.Join(4, math.Float64bits(v))
	case bool:
		if v {
			return 5
		}
		return 6
	case nil:
		return 7
	}
	data, _ := json.Marshal(v) // Of reports what cannot be encoded
	return h.Join(8, maphash.Bytes(h.seed, data))
}

// Join hashes two hashes, in order.
func (h Hasher) Join(a, b uint64) uint64 { return maphash.Comparable(h.seed, [2]uint64{a, b}) }
