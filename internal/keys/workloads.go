package keys

import "cmp"

// The keys of package workloads.
const (
	// RestartBaseline is on a workload, and RestartStamp on its Pod template.
	RestartBaseline = "restart.reconcilekit.io/baseline"
	RestartStamp    = "restart.reconcilekit.io/stamp"
	// Seal is on a PersistentVolumeClaim. It holds the digest of the record under [Resize] or [Handover], to show that we wrote that.
	Seal = "grown.reconcilekit.io/seal"
	// RecordCopy is beside Seal while the StatefulSet is replaced. It holds the record itself, in case the parent loses it.
	RecordCopy = "grown.reconcilekit.io/record"
	// Requested is on a PersistentVolumeClaim. It has the request that we last made, and the UID of the StatefulSet that it was for.
	Requested = "grown.reconcilekit.io/requested"
	// FormerOwner is on a PersistentVolumeClaim that has yet to pass to the successor of a recreated StatefulSet.
	FormerOwner = "grown.reconcilekit.io/former-owner"
)

// Resize returns the key of a parent's annotation that holds a StatefulSet while it is replaced.
func Resize(set string) string {
	return "resize.reconcilekit.io/" + cmp.Or(set, "StatefulSet") // no set's name has a capital
}

// RestartStamps are the annotations of a Pod template whose only job is to restart the Pods.
var RestartStamps = []string{"kubectl.kubernetes.io/restartedAt", RestartStamp}
