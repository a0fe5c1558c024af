// Package dryrun learns from dry runs what the server's reply does not show by itself.
package dryrun

import "sigs.k8s.io/controller-runtime/pkg/client"

// Witness is an option for one write that changes nothing about it. It finds out whether the
// client has turned that write into a dry run, as a manager's does under its option DryRun.
type Witness struct {
	// setting points into the options that the client has put together.
	setting *[]string
}

// ApplyToPatch implements client.PatchOption.
func (w *Witness) ApplyToPatch(opts *client.PatchOptions) { w.setting = &opts.DryRun }

// ApplyToDelete implements client.DeleteOption.
func (w *Witness) ApplyToDelete(opts *client.DeleteOptions) { w.setting = &opts.DryRun }

// Saw reports whether the write was sent as a dry run. Ask only after a success, as a call that has timed out may still be running.
func (w *Witness) Saw() bool { return w.setting != nil && len(*w.setting) > 0 }
