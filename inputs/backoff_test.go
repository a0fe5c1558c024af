package inputs

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

// dropper ends each stream at once, and notes after how many seconds it was asked for.
type dropper struct {
	metadata.ResourceInterface
	began time.Time
	tries []int
}

func (d *dropper) Resource(schema.GroupVersionResource) metadata.Getter { return d }

func (d *dropper) Namespace(string) metadata.ResourceInterface { return d }

func (d *dropper) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	return &metav1.PartialObjectMetadataList{}, nil
}

func (d *dropper) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	d.tries = append(d.tries, int(time.Since(d.began).Seconds()))
	return watch.NewEmptyWatch(), nil
}

func TestAWatchThatKeepsEndingAtOnceBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &dropper{began: time.Now()}
		ws := &watches{meta: server, store: newStore(), ctx: t.Context(), all: map[scope]*watcher{}}
		for range 40 {
			ws.cover(t.Context(), scope{}, schema.GroupVersionResource{})
			time.Sleep(time.Second)
		}
		if !slices.Equal(server.tries, []int{0, 1, 3, 7, 15, 31}) {
			t.Errorf("it tried after %v seconds", server.tries)
		}
	})
}
