package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestPaths(t *testing.T) {
	s := newShell(t)
	var objs []*rig.Object
	doc := func(name string) string {
		objs = append(objs, rig.ConfigMap(name))
		return s.text(rig.ConfigMap(name))
	}
	absolute := s.writeText("absolute.txt", doc("absolute"))
	s.writeText("real/work/folder/deep/nested.yml", doc("nested"))
	s.writeText("real/work/folder/notes.md", "not: [a manifest")
	s.writeText("real/above.yaml", doc("above"))
	s.stdin = doc("piped")
	// From a linked working directory, ".." is above the link's target.
	link := filepath.Join(s.dir, "link")
	rig.Must(t, os.Symlink("real/work", link))
	s.dir = link

	s.run(exitDone, absolute, "./folder/", "../above.yaml", "-", "folder/../folder/deep/nested.yml")
	s.Want(rig.Intact, objs...)
}

func TestBadInputCreatesNothing(t *testing.T) {
	s := newShell(t)
	good := s.text(rig.ConfigMap("good"))
	s.writeText("broken/x.yaml", good+"---\nkind: [\n")
	s.writeText("good.yaml", good)
	s.writeText("empty.yaml", "# nothing\n")
	s.writeText("wave.yaml", good+s.text(rig.ConfigMap("late", "wave=soon")))
	s.writeText("twice.yaml", good+s.text(rig.In(s.NS, rig.ConfigMap("good"))))
	s.writeText("parent.yaml", good+s.text(parent))
	s.writeText("invalid.yaml", s.text(rig.ConfigMap("Not_A_Name")))
	for paths, want := range map[string]string{
		"good.yaml missing.yaml": "syncdir: missing.yaml: no such file",
		"good.yaml no/where":     "syncdir: no/where: ",
		"broken":                 "syncdir: broken/x.yaml:",
		"empty.yaml":             "hint: pass -allow-empty",
		"good.yaml -":            "standard input: the desired list is empty",
		"wave.yaml":              "soon",
		"twice.yaml":             "twice",
		"parent.yaml":            "it is the parent",
		"invalid.yaml":           "Not_A_Name",
	} {
		rig.WantText(t, s.run(exitError, strings.Fields(paths)...), want)
		s.wantNoWrites()
	}
}

func TestAllowEmpty(t *testing.T) {
	s := newShell(t)
	a := rig.ConfigMap("a")
	s.stdin = s.text(a)
	s.run(exitDone, "-")
	s.stdin = ""
	s.write()
	rig.WantText(t, s.run(exitError, "app.yaml"), "hint: pass -allow-empty")
	s.Want(rig.Intact, a)

	s.run(exitDone, "-allow-empty", "-")
	s.Want(rig.Gone, a)
	s.Want(rig.Intact, parent)
}

func TestUsage(t *testing.T) {
	s := newShell(t)
	for args, want := range map[string]string{
		"-set b x":                    "-n and -set are required",
		"-n a x":                      "-n and -set are required",
		"-n a -set b":                 "no PATH",
		"-n a -set b -delete x":       "takes no PATH",
		"-n a -set b ":                "a PATH is empty",
		"-n A -set b x":               "not a valid name for a namespace",
		"-n a -set b/c x":             "not a valid name for a ConfigMap",
		"-n a -set b -timeout -1s x":  "negative",
		"-n a -set b -timeout soon x": "invalid value",
		"-n a -set b x -prune":        "not defined: -prune",
	} {
		rig.WantText(t, s.startBare(strings.Split(args, " ")...).exits(exitUsage), want, "Usage:")
		if requests := s.Requests(); len(requests) > 0 {
			t.Fatalf("syncdir %s sent %v", args, requests)
		}
	}
	rig.WantText(t, s.startBare("-h").exits(exitDone), "Usage:", "-take-over NAME")
}
