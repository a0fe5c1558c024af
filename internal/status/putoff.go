package status

import (
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

// PutOff returns the part of a condition's message that says which replacements wait and why, or "".
func PutOff(entries report.Entries) string {
	var all []string
	for i := range entries {
		if e := &entries[i]; e.PutOff != "" {
			all = append(all, e.Ref.String()+" ("+e.PutOff+")")
		}
	}
	if all == nil {
		return ""
	}
	return "replacement put off: " + text.Few(all, 3, ", ")
}
