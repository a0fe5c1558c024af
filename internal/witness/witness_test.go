package witness

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARestoredEntryShowsAnOrphaningDeleteButNoEarlierSync(t *testing.T) {
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "first"}}
	parent.ManagedFields = []metav1.ManagedFieldsEntry{Entry(parent, "v1", "set", "scope")}
	if got, want := Read(parent, "set"), (Witness{Present: true, APIVersion: "v1", Scope: "scope"}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	parent.UID, parent.DeletionTimestamp = "restored", &metav1.Time{}
	if Read(parent, "set").Present || Orphaned(parent, "set") {
		t.Fatal("the entry of the first parent shows a Sync, or an orphaning delete")
	}

	fields := parent.ManagedFields[0].FieldsV1
	data, err := fields.MarshalJSON()
	if err == nil {
		err = fields.UnmarshalJSON([]byte(strings.Replace(string(data), `"v:\"orphan\"":{},`, "", 1)))
	}
	if err != nil {
		t.Fatal(err)
	}
	if !Orphaned(parent, "set") || Orphaned(parent, "other") {
		t.Errorf("got %v for its set and %v for another, want true and false", Orphaned(parent, "set"), Orphaned(parent, "other"))
	}
}
