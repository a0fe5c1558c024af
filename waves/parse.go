package waves

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

const argoWave = "argocd.argoproj.io/sync-wave"

func (s sorter) waveOf(obj client.Object) (wave, error) {
	w := wave{stage: -1}
	// An empty stage or wave usually comes from a template that rendered nothing, so it is an error and not the default.
	mustBeKnown := s.strict && len(s.opts.Stages) > 0 && object.HasAnnotation(obj, StageAnnotation)
	if name := object.Annotation(obj, StageAnnotation); name != "" || mustBeKnown {
		if w.stage = slices.Index(s.opts.Stages, name); w.stage < 0 {
			if s.strict {
				return w, fmt.Errorf("its stage %q is not one of the stages %q (%s)", name, s.opts.Stages, StageAnnotation)
			}
			w.stage = len(s.opts.Stages)
		}
	}
	var err error
	if s.opts.Wave != nil {
		w.number, err = s.opts.Wave(obj)
		return w, err
	}
	for _, key := range [...]string{WaveAnnotation, argoWave} {
		if text := object.Annotation(obj, key); text != "" || s.strict && object.HasAnnotation(obj, key) {
			if w.number, err = strconv.Atoi(text); err != nil {
				return w, fmt.Errorf("annotation %s is %q, and must be a whole number", key, object.Clip(text, 64))
			}
			return w, nil
		}
	}
	return w, nil
}

func (s sorter) name(w wave) string {
	number := "wave " + strconv.Itoa(w.number)
	if w.stage < 0 {
		return number
	}
	stage := "unknown stage"
	if w.stage < len(s.opts.Stages) {
		stage = "stage " + s.opts.Stages[w.stage]
	}
	if w.number == 0 {
		return stage
	}
	return stage + ", " + number
}

// parseDependsOn returns the targets that parse, and an error for the first that does not.
func parseDependsOn(text string) (refs []report.Ref, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		p := strings.Split(strings.TrimSpace(item), "/")
		switch {
		case len(p) == 3 && !slices.Contains(p[1:], ""):
			refs = append(refs, report.Ref{Group: p[0], Kind: p[1], Name: p[2]})
		case len(p) == 5 && p[1] == "namespaces" && !slices.Contains(p[1:], ""):
			refs = append(refs, report.Ref{Group: p[0], Namespace: p[2], Kind: p[3], Name: p[4]})
		case err == nil:
			err = fmt.Errorf("annotation %s has %q, which is neither group/Kind/name nor group/namespaces/namespace/Kind/name",
				DependsOnAnnotation, object.Clip(item, 200))
		}
	}
	return refs, err
}

// hooks has, for each tool, the hooks that it runs when it installs or upgrades, and those that it never runs then.
var hooks = [...]struct {
	key            string
	install, other []string
}{
	{"helm.sh/hook", []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade"},
		[]string{"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"}},
	{"argocd.argoproj.io/hook", []string{"presync", "sync", "postsync"}, []string{"predelete", "postdelete", "syncfail", "skip"}},
}

func checkHooks(obj client.Object) error {
	for _, tool := range hooks {
		refused := ""
		for name := range strings.SplitSeq(object.Annotation(obj, tool.key), ",") {
			name = strings.TrimSpace(name)
			if slices.Contains(tool.install, strings.ToLower(name)) {
				refused = ""
				break
			}
			if refused == "" && slices.Contains(tool.other, strings.ToLower(name)) {
				refused = name
			}
		}
		if refused != "" {
			return fmt.Errorf("it is a %s hook (%s) and must not run at install; leave it out of the desired objects", refused, tool.key)
		}
	}
	return nil
}
