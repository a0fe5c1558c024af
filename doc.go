// Package reconcilekit applies, orders, prunes and tears down the children of a
// Kubernetes object, from inside your own Reconcile.
//
// It is the usual composition of packages that also work alone:
//
//   - applyset applies members and records them on the parent (KEP-3659).
//   - waves orders them, and gates each wave on readiness.
//   - prune deletes what is no longer desired, through one guarded gate.
//   - finalizer keeps the parent until its clean-ups are done.
//   - inputs wakes a parent when something that it has read changes.
//   - workloads restarts Pods on a change of configuration, grows volumes, and explains a wait.
//
// In a controller that you have already, start with package apply, which takes the place of CreateOrUpdate.
//
// Make a [Kit] with [New], and give its [Kit.Source] to your controller. Call
// [Kit.Sync] while the parent lives and [Kit.Teardown] once it is being deleted.
// Neither blocks: each does what can be done now, and its [Result] says what it
// waits for and when to look again. All state is on the cluster.
//
// The usual mistake is to give Teardown other [Options] than Sync. Keep policies
// in Options are not stored, so build them from the parent in one function for both.
package reconcilekit
