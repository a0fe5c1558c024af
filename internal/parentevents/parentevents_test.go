package parentevents

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAParentThatWasMadeAgainUnseenIsGoneFirst(t *testing.T) {
	var got []string
	note := func(what string) func(client.Object) {
		return func(parent client.Object) { got = append(got, what+" "+string(parent.GetUID())) }
	}
	first, second := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "1"}}, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "2"}}
	handler := Funcs{Seen: note("seen"), Gone: note("gone")}.handler()
	handler.OnUpdate(first, first)
	handler.OnUpdate(first, second)
	if want := []string{"seen 1", "gone 1", "seen 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
