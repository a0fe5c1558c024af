package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type options struct {
	args                      []string
	parts, contenders, steps  []string
	delays                    []time.Duration
	runs, idlePasses          int
	members, parents, objects int
	propagation               metav1.DeletionPropagation
	profileDir, write         string
}

func parseOptions(args []string) (options, error) {
	o := options{args: args, steps: steps, delays: []time.Duration{0, 5 * time.Millisecond}}
	for _, part := range parts {
		o.parts = append(o.parts, part.name)
	}
	for _, c := range contenders {
		o.contenders = append(o.contenders, c.name)
	}
	o.contenders = append(o.contenders, smallLoop, renderOnly)
	allContenders := len(o.contenders)

	flags := flag.NewFlagSet("benchmarks", flag.ExitOnError)
	subset(flags, &o.parts, "parts", "parts to run")
	subset(flags, &o.contenders, "contenders", "contenders")
	subset(flags, &o.steps, "steps", "steps in the peers part, where first always runs")
	flags.Func("delays", "`list` of delays to add to each request in the peers part (default 0,5ms)", func(list string) error {
		o.delays = nil
		for text := range strings.SplitSeq(list, ",") {
			delay, err := time.ParseDuration(text)
			if err != nil || delay < 0 || slices.Contains(o.delays, delay) {
				return fmt.Errorf("%q is negative, repeated or no duration", text)
			}
			o.delays = append(o.delays, delay)
		}
		return nil
	})
	flags.IntVar(&o.runs, "runs", 3, "runs to take the median of")
	flags.IntVar(&o.idlePasses, "idle-passes", 101, "idle passes in each run of a contender that has watches")
	flags.IntVar(&o.members, "members", 500, "members of the set, a multiple of 5; the members part goes on to 10 times as many")
	flags.IntVar(&o.parents, "parents", 1000, "parents in the fleet; the parents part goes on to 10 times as many")
	flags.IntVar(&o.objects, "objects", 1000, "objects to sort and diff; the algorithms part goes on to 100 times as many")
	policy := flags.String("propagation", "Background", "every contender's deletion policy, Background or Foreground")
	flags.StringVar(&o.profileDir, "cpuprofile", "", "write a CPU profile of each measured step to this `directory`")
	flags.StringVar(&o.write, "write", "", "rewrite the tables and the chart in the checkout at this `directory`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.propagation = metav1.DeletionPropagation(*policy)

	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case min(o.runs, o.idlePasses, o.members, o.parents) < 1:
		return o, errors.New("every count must be at least 1")
	case o.members%5 != 0:
		return o, errors.New("-members must be a multiple of 5")
	case o.objects < 100:
		return o, errors.New("-objects must be at least 100")
	case o.propagation != metav1.DeletePropagationBackground && o.propagation != metav1.DeletePropagationForeground:
		return o, errors.New("-propagation must be Background or Foreground")
	case o.write == "":
		return o, nil
	case len(o.parts) < len(parts) || len(o.contenders) < allContenders || len(o.steps) < len(steps) || o.profileDir != "":
		return o, errors.New("-write needs every part, contender and step, and no profile, so that all figures come from one run")
	}
	_, err := os.Stat(o.write)
	return o, err
}

// subset defines a flag that narrows *chosen, which starts with all choices.
func subset(flags *flag.FlagSet, chosen *[]string, name, usage string) {
	all := *chosen
	flags.Func(name, fmt.Sprintf("`list` of %s (default %s)", usage, strings.Join(all, ",")), func(list string) error {
		names := strings.Split(list, ",")
		for _, name := range names {
			if !slices.Contains(all, name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(all, ", "))
			}
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !slices.Contains(names, name) })
		return nil
	})
}
