// Package baseline is the record, on a workload, of the data that its Pods were started with.
package baseline

import (
	"encoding/json"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Record is the stored form.
type Record struct {
	// Epoch changes each time restarts are turned on again, so that digests from before do not count.
	Epoch string `json:"epoch,omitempty"`
	// Data has a digest for each use, under an ID that says what it covers.
	// Data that the template starts to use has none yet, and so causes no restart.
	Data map[string]string `json:"data"`
	// Next replaces Data once the Pod template's digest is no longer Template:
	// the Pods of any later template start with that data.
	Next     map[string]string `json:"next,omitempty"`
	Template string            `json:"template,omitempty"`
}

// Of returns the workload's record. A damaged one, or one of another epoch, is returned as empty, which restarts nothing.
func Of(workload client.Object, epoch string) Record {
	var r Record
	if json.Unmarshal([]byte(object.Annotation(workload, keys.RestartBaseline)), &r) != nil || r.Epoch != epoch {
		return Record{Epoch: epoch}
	}
	return r
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // strings and maps of strings cannot fail
	return string(text)
}
