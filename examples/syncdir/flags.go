package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit"
)

// command is what the command line asks for.
type command struct {
	namespace, set string
	paths          []string
	delete, dryRun bool
	timeout        time.Duration
	options        reconcilekit.Options
}

func (c *command) flags() *flag.FlagSet {
	f := flag.NewFlagSet("syncdir", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&c.namespace, "n", "", "the `NAMESPACE` of the set's ConfigMap, and of objects that name none")
	f.StringVar(&c.set, "set", "", "the `NAME` of the set and its ConfigMap")
	f.BoolVar(&c.delete, "delete", false, "tear the set down; takes no PATH")
	f.BoolVar(&c.dryRun, "dry-run", false, "print what would change, and write nothing")
	f.DurationVar(&c.timeout, "timeout", 5*time.Minute, "how long to wait for objects to be ready or gone; 0 makes one pass")
	f.BoolVar(&c.options.Order.NoWait, "no-wait", false, "do not wait for readiness")
	f.BoolVar(&c.options.Prune.AllowEmpty, "allow-empty", false, "accept input with no objects, which prunes every member")
	f.BoolVar(&c.options.Prune.DeleteNamespaces, "delete-namespaces", false,
		"delete Namespaces that the set created, in place of keeping them")
	f.BoolVar(&c.options.Prune.DeleteCRDs, "delete-crds", false, "delete CRDs that have no instances, in place of keeping them")
	f.BoolVar(&c.options.Prune.DeletePVCs, "delete-pvcs", false, "delete PersistentVolumeClaims, in place of keeping them")
	f.BoolVar(&c.options.Apply.Adopt, "adopt", false, "take in objects that exist already and have no other owner")
	f.StringVar(&c.options.Apply.Takeover.Tool, "take-over", "", "take the set and the fields of the earlier tool `NAME`, such as kubectl")
	return f
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, `Usage: syncdir -n NAMESPACE -set NAME [flags] PATH...
       syncdir -n NAMESPACE -set NAME [flags] -delete

PATH is a file, a folder (read recursively) or - for standard input.
Exit status: 0 done, 1 error, 2 wrong usage, 3 still waiting at the timeout.

`)
	f := new(command).flags()
	f.SetOutput(w)
	f.PrintDefaults()
}

func parseFlags(args []string) (command, error) {
	var c command
	f := c.flags()
	// Flags may follow a path, so that a trailing -dry-run counts.
	for {
		if err := f.Parse(args); err != nil {
			return c, err
		}
		if f.NArg() == 0 {
			return c, c.check()
		}
		c.paths, args = append(c.paths, f.Arg(0)), f.Args()[1:]
	}
}

func (c *command) check() error {
	switch {
	case c.namespace == "" || c.set == "":
		return errors.New("-n and -set are required")
	case len(validation.IsDNS1123Label(c.namespace)) > 0:
		return fmt.Errorf("-n %q is not a valid name for a namespace", c.namespace)
	case len(validation.IsDNS1123Subdomain(c.set)) > 0:
		return fmt.Errorf("-set %q is not a valid name for a ConfigMap", c.set)
	case c.timeout < 0:
		return errors.New("-timeout is negative")
	case c.delete && len(c.paths) > 0:
		return errors.New("-delete removes the whole set, and takes no PATH")
	case !c.delete && len(c.paths) == 0:
		return errors.New("no PATH is given")
	case slices.Contains(c.paths, ""):
		return errors.New("a PATH is empty") // an unset shell variable must not mean "."
	}
	return nil
}
