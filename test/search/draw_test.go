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

	"rename": "on,", "host": "a,b", "ttl": "on,", "strategy": "Recreate,", "copy": "on,", "untidy": "on,", "selector": "x,",
	"size": "1Gi,2Gi,2Gi,3Gi,4Gi", "replicas": "1,2", "canary": "partition,OnDelete,partition,",

	"recreate": "on,on,orphan,", "adopt": "on,", "prune": "first,applied,", "keep": "prune,teardown,always,,", "orphan": "on,", "collect": "on,",
	"restart": "on,on,on,", "grow": "on,on,on,on,", "stages": "on,", "ask": "on,once,", "ignore": "on,", "nowait": "on,", "paused": "on,,",
}

// kitOnly are the assignments that remove what the small way does not offer.
var kitOnly = []string{"password=", "job=", "recreate=", "prune=", "collect=", "restart=", "grow=", "stages=", "ask=", "paused=", "keep=", "orphan="}

// A theme has things that bear on each other: the spec that it starts from, the keys that it changes and its other steps.
// A history takes all from one or two themes and a little from the rest, since steps that are drawn evenly seldom meet.
type theme struct{ start, keys, steps string }

var themes = []theme{
	{"notes=a sealed=a store=5", "notes sealed role store notes.wave sealed.wave store.wave recreate prune stages nowait paused",
		"hold notes,hold store,edit notes,edit role,remove sealed,deny notes Invalid,forbid delete configmaps,forbid list configmaps,silence,cut,rewrite"},
	{"notes=a token=a token.wave=1 store=5", "notes token notes.keep token.keep notes.wave store keep orphan collect claim",
		"mark notes helm,mark token kapp,deny notes Forbidden,delete Background,delete Orphan,delete Foreground,start kit,forbid write secrets"},
	{"notes=a sealed=a claim=on", "notes sealed claim adopt collect notes.keep sealed.keep",
		"rival,rival on,dismiss,squat notes,squat sealed,strip notes labels,strip notes annotations,clone,restore,replace,delete Background,start kit"},
	{"store=5 service=on notes=a", "store service notes recreate ask ignore",
		"lock store,edit store,edit service,label notes,label store,deny store Invalid,close,start unwatched"},
	{"web=1 settings=a token=a restart=on", "web settings settings token restart web.wave settings.wave token.wave ask stages rename",
		"edit settings,edit token,remove token,close,start kit,start release,forbid write deployments,deny settings Forbidden"},
	{"web=1 settings=a", "web strategy strategy copy untidy ignore prune rename web.wave",
		"tune web,scale web,label web,evict web,remove web,rewrite,replace,start release,start kit"},
	{"db=1 grow=on", "db size size replicas canary grow recreate ask",
		"evict db,remove db,rewrite,replace,delete Background,forbid write persistentvolumeclaims,start kit"},
	{"db=1 settings=a service=on canary=partition", "db rename rename canary settings restart selector recreate replicas prune",
		"evict db,hold db,start kit,start unwatched"},
	{"password=1 db=1", "password db claim host collect restart db.wave nowait",
		"empty password,remove password,delete Background,delete Foreground,restore,start release,start kit"},
	{"job=1 notes=a", "job ttl job.wave notes notes.wave stages collect",
		"remove job,replace,restore,clone,start kit,start release,start unwatched"},
}

// draw returns the history of a seed.
func draw(seed uint64) []string {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(from []string) string { return from[r.IntN(len(from))] }
	assign := func(key string) string { return key + "=" + pick(strings.Split(values[key], ",")) }

	var start, keys, others []string
	for _, t := range []theme{themes[seed%uint64(len(themes))], themes[r.IntN(len(themes))]}[:1+r.IntN(2)] {
		start, keys = append(start, strings.Fields(t.start)...), append(keys, strings.Fields(t.keys)...)
		others = append(others, strings.Split(t.steps, ",")...)
	}
	for range 2 {
		keys, others = append(keys, pick(slices.Sorted(maps.Keys(values)))), append(others, pick(themeSteps()))
	}
	for range r.IntN(5) {
		start = append(start, assign(pick(keys)))
	}

	steps := []string{"start " + pick([]string{"kit", "kit", "kit", "unwatched", "unwatched", "small"}), "set " + strings.Join(start, " ")}
	steps = append(steps, pick([]string{"settle", "settle", "settle", "run", "crash 3"}))
	for range 12 {
		for range r.IntN(3) {
			steps = append(steps, pick(others))
		}
		if r.IntN(6) > 0 {
			change := "set"
			for range 1 + r.IntN(3) {
				change += " " + assign(pick(keys))
			}
			steps = append(steps, change)
		}
		if r.IntN(3) == 0 {
			steps = append(steps, pick([]string{
				fmt.Sprint("fail ", 1+r.IntN(8)), fmt.Sprint("lose ", 1+r.IntN(4)), fmt.Sprint("crash ", 1+r.IntN(4)),
				fmt.Sprint("stale ", 1+r.IntN(4)), "undo 1",
			}))
		}
		steps = append(steps, pick([]string{"pass", "pass", "run", "settle", "settle"}))
	}
	return steps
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
	for _, step := range append(themeSteps(), "start small", "fail", "lose", "crash", "stale", "undo") {
		features.Insert(featuresOf(step)...)
	}
	meet(all, features)
	notSmall := append([]string{"stale", "undo", "empty"}, kitOnly...)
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
	for seed := range uint64(2000) {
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
