package search

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// values has what each key of the spec can be set to. An empty value removes the key.
var values = map[string]string{
	"notes": "a,b,", "settings": "a,b,c,a,b,c,", "sealed": "a,b,", "token": "a,b,a,b,", "password": "1,1,2,", "claim": "on,", "role": "a,b,",
	"service": "on,on,", "store": "5,1,3,5,1,", "web": "1,2,1,2,broken,", "db": "1,2,1,2,1,2,broken,", "job": "1,2,1,2,broken,",

	"notes.wave": "1,2,", "settings.wave": "1,", "sealed.wave": "1,2,", "token.wave": "1,2,", "store.wave": "1,", "web.wave": "1,2,",
	"db.wave": "1,2,", "job.wave": "1,", "notes.keep": "always,prune,teardown,", "token.keep": "always,teardown,", "sealed.keep": "always,",
	"notes.update": "false,", "settings.update": "false,", "web.update": "false,", "db.update": "false,",

	"rename": "on,", "host": "a,b", "ttl": "on,", "strategy": "Recreate,", "copy": "on,", "untidy": "on,", "selector": "x,",
	"size": "1Gi,2Gi,3Gi,4Gi,5Gi,6Gi,7Gi,8Gi,9Gi", "replicas": "1,2", "canary": "partition,OnDelete,partition,", "scratch": "on,",

	"recreate": "on,on,orphan,", "adopt": "on,", "prune": "first,applied,", "keep": "prune,teardown,always,,", "orphan": "on,", "collect": "on,",
	"restart": "on,on,", "grow": "on,on,on,", "stages": "on,", "ask": "on,once,once,", "ignore": "on,", "nowait": "on,", "paused": "on,,",
	"exact": "on,", "drain": "on,", "ownerrefs": "on,", "noupdate": "on,", "noforce": "on,", "stagenames": "on,", "cap": "on,",
	"deletepvcs": "on,", "propagation": "Background,Foreground,",
}

// kitOnly are the assignments that remove what the small way does not offer.
var kitOnly = strings.Fields(`password= job= recreate= prune= collect= restart= grow= stages= ask= paused= keep= orphan= ownerrefs= drain=
	noupdate= noforce= stagenames= deletepvcs= notes.update= settings.update= web.update= db.update=`)

// holdUps are the keys that keep most else from happening.
var holdUps = []string{"paused", "selector", "noupdate", "cap"}

// A theme has things that bear on each other: the spec that it starts from, the keys that it changes and its other steps.
// A history takes all from one or two themes and a little from the rest, since steps that are drawn evenly seldom meet.
type theme struct{ start, keys, steps string }

var themes = []theme{
	{"notes=a sealed=a sealed.wave=1 store=5", "notes notes sealed role store notes.wave sealed.wave store.wave recreate prune stages nowait paused drain cap stagenames",
		"hold notes,hold store,edit notes,edit role,remove sealed,deny notes Invalid,forbid delete configmaps,forbid list configmaps,silence,cut,rewrite,close"},
	{"notes=a token=a token.wave=1 store=5", "notes token notes.keep token.keep notes.wave store keep orphan collect collect ownerrefs claim deletepvcs notes.update",
		"mark notes helm,mark token kapp,deny notes Forbidden,delete Background,delete Orphan,delete Foreground,start kit,forbid write secrets"},
	{"notes=a sealed=a claim=on", "notes sealed claim adopt collect notes.keep sealed.keep",
		"rival,rival on,dismiss,squat notes,squat sealed,squat notes labels,strip notes labels,strip notes annotations,clone,restore,replace,delete Background,start kit"},
	{"store=5 service=on notes=a recreate=on", "store store service notes recreate ask ignore noforce noupdate",
		"lock store,lock store,remove store,edit store,edit service,label notes,label store,deny store Invalid,close,preview,start unwatched"},
	{"sealed=a notes=a ignore=on", "sealed sealed notes notes ignore recreate noforce ask",
		"rewrite,remove sealed,edit sealed,edit sealed,edit notes,deny notes Invalid,start kit,start unwatched"},
	{"web=1 settings=a token=a restart=on", "web web settings settings settings token restart restart web.wave settings.wave token.wave ask stages rename web.update",
		"edit settings,edit token,remove token,close,start kit,start release,forbid write deployments,deny settings Forbidden"},
	{"web=1 settings=a", "web strategy strategy copy untidy ignore exact prune rename web.wave propagation",
		"tune web,scale web,debug web,roll web,label web,evict web,remove web,rewrite,replace,start release,start kit"},
	{"db=1 grow=on", "db db size size size replicas canary grow recreate ask",
		"evict db,remove db,rewrite,replace,delete Background,forbid write persistentvolumeclaims,preview,start kit"},
	{"db=1 replicas=2 grow=on scratch=on", "size size replicas replicas scratch recreate password db.update noforce",
		"evict db,replace,restore,delete Background,start kit,start unwatched"},
	{"db=1 settings=a service=on canary=partition", "db rename rename canary settings restart selector selector recreate recreate replicas prune",
		"evict db,hold db,start kit,start unwatched"},
	{"password=1 db=1", "password password db claim host collect restart db.wave nowait deletepvcs",
		"empty password,edit password,remove password,delete Background,delete Foreground,restore,start release,start kit"},
	{"job=1 notes=a", "job ttl job.wave notes notes.wave stages collect",
		"remove job,replace,restore,clone,start kit,start release,start unwatched"},
}

// draw returns the history of a seed. Seeds that follow each other take the themes in turn.
func draw(seed uint64) []string {
	d := drawing{Rand: rand.New(rand.NewPCG(seed, 0))}
	d.take(themes[seed%uint64(len(themes))])
	if d.IntN(3) == 0 {
		d.take(themes[d.IntN(len(themes))])
	}
	for range 2 {
		d.keys, d.others = append(d.keys, d.pick(slices.Sorted(maps.Keys(values))...)), append(d.others, d.pick(themeSteps()...))
	}
	d.change(d.IntN(6))
	first := "set"
	for _, key := range slices.Sorted(maps.Keys(d.spec)) {
		first += " " + key + "=" + d.spec[key]
	}
	steps := []string{"start " + d.pick("kit", "kit", "kit", "kit", "unwatched", "unwatched", "small"), first}
	if d.IntN(4) == 0 {
		steps = append(steps, "named")
	}
	steps = append(steps, d.pick("settle", "settle", "settle", "run", "crash 3"))
	for range 14 {
		steps = append(steps, d.round()...)
	}
	return steps
}

type drawing struct {
	*rand.Rand
	keys, others []string
	// spec is as the steps so far leave it.
	spec spec
}

func (d *drawing) pick(from ...string) string { return from[d.IntN(len(from))] }

func (d *drawing) take(t theme) {
	d.spec = d.spec.with(strings.Fields(t.start)...)
	d.keys, d.others = append(d.keys, strings.Fields(t.keys)...), append(d.others, strings.Split(t.steps, ",")...)
}

// change returns a step that gives the named keys, and up to n more, another value. What holds everything else up mostly ends with it.
func (d *drawing) change(n int, named ...string) string {
	next := spec{}
	for _, key := range slices.Sorted(maps.Keys(d.spec)) {
		if (d.spec[key] == broken || slices.Contains(holdUps, key)) && d.IntN(2) == 0 {
			next[key] = d.otherValue(key)
		}
	}
	for range n {
		named = append(named, d.pick(d.keys...))
	}
	for _, key := range named {
		next[key] = d.otherValue(key)
	}
	step := "set"
	for _, key := range slices.Sorted(maps.Keys(next)) {
		step += " " + key + "=" + next[key]
	}
	d.spec = d.spec.with(strings.Fields(step)[1:]...)
	return step
}

// otherValue may return the same for a value that is listed more than once, which makes that one last.
func (d *drawing) otherValue(key string) string {
	choices := strings.Split(values[key], ",")
	if i := slices.Index(choices, d.spec[key]); i >= 0 {
		choices = slices.Delete(choices, i, i+1)
	}
	// A volume cannot shrink, so a size that is drawn evenly would soon be refused for good.
	if larger := slices.IndexFunc(choices, func(size string) bool { return size > d.spec.size() }); key == "size" && larger >= 0 && d.IntN(6) > 0 {
		return choices[larger]
	}
	return d.pick(choices...)
}

// round has some disturbances, a change of the spec, and passes.
func (d *drawing) round() (steps []string) {
	var touched []string
	for range d.IntN(3) {
		step := d.pick(d.others...)
		steps = append(steps, step)
		// A disturbance tells most if its object changes too.
		if words := strings.Fields(step); len(words) > 1 && slices.Contains(slots, words[1]) && d.IntN(3) == 0 {
			touched = append(touched, words[1])
		}
	}
	disturbed := len(steps) > 0
	if disturbed && d.IntN(4) == 0 {
		steps = append(steps, "pass")
	}
	switch d.IntN(8) {
	case 0:
	case 1, 2: // as when a new version of the operator changes much at once
		steps = append(steps, d.change(4+d.IntN(4), touched...))
	default:
		steps = append(steps, d.change(1+d.IntN(3), touched...))
	}
	if d.IntN(3) == 0 {
		steps = append(steps, d.pick(fmt.Sprint("fail ", 1+d.IntN(8)), fmt.Sprint("lose ", 1+d.IntN(4)),
			fmt.Sprint("crash ", 1+d.IntN(4)), fmt.Sprint("stale ", 1+d.IntN(4)), "undo 1", "undo 1"))
	}
	if d.IntN(2) == 0 {
		return append(steps, d.pick("pass", "run"))
	}
	if disturbed {
		steps = append(steps, "pass") // "settle" would end the disturbances before the operator meets them
	}
	return append(steps, "settle")
}

func themeSteps() (all []string) {
	for _, t := range themes {
		all = append(all, strings.Split(t.steps, ",")...)
	}
	return all
}

// featuresOf names what a step brings into play.
func featuresOf(step string) []string {
	switch words := strings.Fields(step); words[0] {
	case "set":
		return sets.List(spec{}.with(words[1:]...).features())
	case "start", "delete":
		return []string{step}
	case "pass", "run", "settle", "end":
		return nil
	default:
		return words[:1]
	}
}

func (s spec) features() sets.Set[string] {
	all := sets.New[string]()
	for key := range s {
		if _, annotation, found := strings.Cut(key, "."); found {
			all.Insert(annotation + " annotation=")
		} else if values[key] != "" {
			all.Insert(key + "=")
		}
	}
	return all
}

type pair [2]string

func meet(met sets.Set[pair], features sets.Set[string]) {
	names := sets.List(features)
	for i, a := range names {
		for _, b := range names[i+1:] {
			met.Insert(pair{a, b})
		}
	}
}

// allPairs leaves out those that cannot meet in one pass.
func allPairs() sets.Set[pair] {
	features, all := spec(values).features(), sets.New[pair]()
	for _, step := range append(themeSteps(), "start small", "named", "fail", "lose", "crash", "stale", "undo") {
		features.Insert(featuresOf(step)...)
	}
	meet(all, features)
	notSmall := append([]string{"stale", "undo", "empty", "preview", "update annotation="}, kitOnly...)
	maps.DeleteFunc(all, func(p pair, _ sets.Empty) bool {
		return strings.HasPrefix(p[0], "start") && strings.HasPrefix(p[1], "start") || p == pair{"copy=", "start release"} ||
			slices.Contains(p[:], "start small") && (slices.Contains(notSmall, p[0]) || slices.Contains(notSmall, p[1]))
	})
	return all
}

// unmet has a line for each feature, with those after it that it did not meet.
func unmet(met sets.Set[pair]) (lines []string) {
	missed := map[string][]string{}
	for p := range allPairs().Difference(met) {
		missed[p[0]] = append(missed[p[0]], p[1])
	}
	for _, name := range slices.Sorted(maps.Keys(missed)) {
		lines = append(lines, name+": "+strings.Join(slices.Sorted(slices.Values(missed[name])), ", "))
	}
	return lines
}

func TestEachPairOfFeaturesIsDrawn(t *testing.T) {
	met := sets.New[pair]()
	for seed := range uint64(3000) {
		features := sets.New[string]()
		for _, step := range draw(seed) {
			features.Insert(featuresOf(step)...)
		}
		meet(met, features)
	}
	if lines := unmet(met); len(lines) > 0 {
		t.Errorf("these are in no history together:\n%s", strings.Join(lines, "\n"))
	}
}
