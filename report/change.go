package report

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Change is a write to an existing object that has yet to be made.
type Change struct {
	// Live is the object as it is, and Desired as it is asked to be. Both are copies.
	Live, Desired *unstructured.Unstructured
	// Diff has one line for each field that will change, with a Secret's values masked.
	Diff []string
	// RestartReason says why the change will restart Pods. It is empty if it will not.
	RestartReason string
}
