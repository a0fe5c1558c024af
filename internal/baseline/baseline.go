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
	// Epoch names one unbroken time with restarts turned on.
	Epoch string `json:"epoch,omitempty"`
	// Data has a digest for each use. One that the template gains is thus new, and no change.
	Data map[string]string `json:"data"`
	// Next replaces Data once the Pod template's digest is no longer Template:
	// the Pods of any later template start with that data.
	Next     map[string]string `json:"next,omitempty"`
	Template string            `json:"template,omitempty"`
}

// Of takes a record that is damaged, or of another epoch, for none, which restarts nothing.
func Of(workload client.Object, epoch string) Record {
	var r Record
	if json.Unmarshal([]byte(object.Annotation(workload, keys.RestartBaseline)), &r) != nil || r.Epoch != epoch {
		return Record{Epoch: epoch}
	}
	return r
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // maps of strings always can be
	return string(text)
}
