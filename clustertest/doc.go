// Package clustertest runs a real Kubernetes control plane for tests, and finds
// common kinds of bug in controller-runtime controllers. It needs nothing else
// from reconcilekit.
//
// Start with [Conform]. Given a controller and a parent's life cycle, it looks for
// updates that are not applied, panics, unrepaired drift, leaks, and what goes
// wrong after a crash, on a stale cache or when events are missed.
//
// [Start] runs etcd, kube-apiserver and kube-controller-manager. Unlike under
// plain envtest, owner references, foreground deletion and the deletion of a
// namespace all work. A start takes some seconds, so share one [Cluster] from
// TestMain and give each test a [Cluster.Namespace]. The binaries come from
// KUBEBUILDER_ASSETS or the user's cache; if they are missing, the error from
// Start says how to get them.
//
// Three smaller tools work on a *rest.Config:
//
//   - A [Recorder] shows what a client asked for, such as that an idle reconcile
//     wrote nothing.
//   - [Intercept] fails a chosen request, loses its reply or races it.
//   - [CrashEverywhere] replays a life cycle with a fault at each request in turn.
//
// The usual mistake is to wait for a workload. There are no nodes and no
// workload controllers, so a Deployment gets no Pods and a Job never ends until
// the test calls [Cluster.MarkReady] or runs [Cluster.SimulateWorkloads].
package clustertest
