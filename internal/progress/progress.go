// Package progress is the stored form of what a Kit keeps on a parent, beside the set's record. It does no I/O.
package progress

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Progress is the value of the annotation. Earlier releases erase a field that they do not know, so each must be safe to lose.
type Progress struct {
	// Stages keeps a retired name until its members are gone.
	Stages []string `json:"stages,omitempty"`
	// Applied is the digest of the last desired state that was applied in full.
	Applied string `json:"applied,omitempty"`
	// Receipts is keyed by keys.Path.
	Receipts map[string]Receipt `json:"receipts,omitempty"`
	// Orphan is set once the parent was seen deleted with the orphan policy.
	Orphan bool `json:"orphan,omitempty"`
	// RestartEpoch is set while Options.RestartOnChange is, and is new each time. Only baselines that have it count.
	RestartEpoch string `json:"restartEpoch,omitempty"`
	// Erased is set from the loss of the receipts until a Sync has seen the whole desired list.
	Erased bool `json:"erased,omitempty"`
	// Volumes is the value for keys.WithVolumes on the generated Secrets, or "" if they stay as they are.
	Volumes string `json:"volumes,omitempty"`
	// Running has, by keys.Path, the revision of a Job without a receipt that had to be read for it.
	Running map[string]string `json:"running,omitempty"`
	// IDLabel is set once a set with run-once Jobs is known to send the parent's ID label.
	IDLabel bool `json:"idLabel,omitempty"`
	// Claims has, by keys.Path, a digest of each StatefulSet's identity, scale and sizes when its claims last needed nothing.
	Claims map[string]string `json:"claims,omitempty"`
	// Unanswered has, for each webhook of the set that holds up a teardown, since when it has not answered.
	Unanswered map[string]metav1.Time `json:"unanswered,omitempty"`
}

// Receipt shows that a Job has run or a Secret was generated, even when the object is gone.
type Receipt struct {
	// For is the digest of the Job's spec, or the value of the Secret's annotation keys.Generate.
	For string `json:"for"`
	// Failed is why the Job failed.
	Failed string `json:"failed,omitempty"`
	// Keys has the names of a Secret's generated keys, with commas. If it is lost, they are told from the live Secret.
	Keys string `json:"keys,omitempty"`
}

// Key returns the annotation that holds a set's progress.
func Key(set string) string { return keys.OnParent("progress", set) }

// Annotations returns the stored form, in which "" stands for a key that is absent.
func (pr Progress) Annotations(set string) map[string]string {
	all := map[string]string{Key(set): "", keys.HasReceipts(set): ""}
	if reflect.ValueOf(&pr).Elem().IsZero() {
		return all // most parents have none, and every pass asks
	}
	text, _ := json.Marshal(pr) // it is plain data
	if string(text) != "{}" {
		all[Key(set)] = string(text)
	}
	// The progress is absent while it is empty, so only this second key can show that it was lost.
	for path := range pr.Receipts {
		if strings.HasPrefix(path, object.Job.Group+"/") {
			all[keys.HasReceipts(set)] = "true"
		}
	}
	return all
}

// Room returns how many bytes of the parent's annotations would be left with this progress.
func (pr Progress) Room(parent client.Object, set string) int {
	all := map[string]string{}
	maps.Copy(all, parent.GetAnnotations())
	maps.Copy(all, pr.Annotations(set))
	room := apivalidation.TotalAnnotationSizeLimitB
	for key, value := range all {
		room -= len(key) + len(value)
	}
	return room
}
