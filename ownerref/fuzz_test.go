package ownerref_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

// offline has the two methods that Owners uses for objects in memory.
type offline struct{ client.Client }

func (offline) Scheme() *runtime.Scheme                         { return scheme.Scheme }
func (offline) IsObjectNamespaced(runtime.Object) (bool, error) { return true, nil }

func FuzzOwnerAnnotation(f *testing.F) {
	owners := ownerref.Owners{Client: offline{}}
	owner := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shop", UID: "1"}}
	genuine := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "central", Name: "web"}}
	rig.Must(f, owners.Set(owner, genuine))
	link := genuine.Annotations[key]
	for _, seed := range []string{link, link[:len(link)/2], strings.Replace(link, "shop", "rival", 1),
		strings.Replace(link, "web", "copy", 1), strings.Replace(link, "{", `{"origin":"hub",`, 1), "", "null", "[]", `{"name":7}`} {
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, annotation string) {
		child := genuine.DeepCopy()
		child.Annotations[key] = annotation

		type fields struct{ Origin, Group, Kind, Namespace, Name, Child string }
		var says fields
		want := json.Unmarshal([]byte(annotation), &says) == nil &&
			says == fields{Kind: "Secret", Namespace: "team", Name: "shop", Child: "/ConfigMap/central/web"}
		if got := owners.Has(owner, child); got != want {
			t.Fatalf("Has is %v, want %v", got, want)
		}
		if got := owners.Remove(owner, child.DeepCopy()); got != want {
			t.Fatalf("Remove is %v, want %v", got, want)
		}
		queue := &wakeups{requests: make(chan reconcile.Request, 2)}
		owners.Handler(&corev1.Secret{}).Generic(t.Context(), event.GenericEvent{Object: child}, queue)
		if got := len(queue.requests) > 0; got != want || got && (<-queue.requests).String() != "team/shop" {
			t.Fatalf("Handler disagrees with Has, which is %v", want)
		}

		// Set either mends the annotation, or refuses and leaves it as it was.
		switch err := owners.Set(owner, child); {
		case err == nil && child.Annotations[key] == link:
		case errors.Is(err, ownerref.ErrOwned) && !want && child.Annotations[key] == annotation:
		default:
			t.Fatalf("Set gave %v and the annotation %q", err, child.Annotations[key])
		}
	})
}
