package progress

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheStoredFormStaysAsItIs(t *testing.T) {
	for _, c := range []struct {
		progress   Progress
		text, jobs string
	}{
		{Progress{Receipts: map[string]Receipt{}}, "", ""},
		{Progress{Receipts: map[string]Receipt{"/Secret/ns/a": {For: "1"}}}, `{"receipts":{"/Secret/ns/a":{"for":"1"}}}`, ""},
		{Progress{Receipts: map[string]Receipt{"batch/Job/ns/a": {For: "1", Failed: "no"}}},
			`{"receipts":{"batch/Job/ns/a":{"for":"1","failed":"no"}}}`, "true"},
		{Progress{Stages: []string{"db"}, Applied: "d", Orphan: true, RestartEpoch: "e", Erased: true, Volumes: "true"},
			`{"stages":["db"],"applied":"d","orphan":true,"restartEpoch":"e","erased":true,"volumes":"true"}`, ""},
		{Progress{Running: map[string]string{"j": "r"}, IDLabel: true, Unanswered: map[string]metav1.Time{"h": {Time: time.Unix(0, 0)}}},
			`{"running":{"j":"r"},"idLabel":true,"unanswered":{"h":"1970-01-01T00:00:00Z"}}`, ""},
	} {
		want := map[string]string{"reconcilekit.io/progress": c.text, "progress.reconcilekit.io/Jobs": c.jobs}
		if got := c.progress.Annotations(""); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestANamedSetHasAKeyOfItsOwn(t *testing.T) {
	if got := (Progress{Orphan: true}).Annotations("db")["progress.reconcilekit.io/db"]; got != `{"orphan":true}` {
		t.Fatalf("got %q", got)
	}
}

func TestRoomCountsTheNewProgressInPlaceOfTheOld(t *testing.T) {
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"note": "hello", Key(""): "old"}}}
	want := 256<<10 - len("note"+"hello"+Key("")+`{"orphan":true}`+"progress.reconcilekit.io/Jobs")
	if got := (Progress{Orphan: true}).Room(parent, ""); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
	if got := parent.Annotations[Key("")]; got != "old" {
		t.Errorf("the parent's annotation has become %q", got)
	}
}
