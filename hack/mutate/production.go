package main

func init() {
	const (
		kubectl   = "./waves AgainstKubectl"
		stuck     = "./workloads HasToBeDeletedOnlyIf"
		generated = "./internal/kit/once WhichKeysOfALiveSecret"
		revisions = "./internal/kit/once StandForEachOther"
		strays    = "./test/workloads ManagedKeyThatIsNotDesired"
	)
	mutants = append(mutants, []mutant{
		{"a stopped Pod that should run is not ready", "waves/ready.go", `"restartPolicy") == "Always"`, `"restartPolicy") == "-"`, kubectl},
		{"a StatefulSet waits for minReadySeconds", "waves/rollout.go", `status.Done && delay > 0`, `status.Done && delay < 0`, kubectl},
		{"a Pod that is about to go stands in for none", "waves/rollout.go", `status.Done && extra > 0`, `status.Done && extra > 9`, kubectl},
		{"a paused Deployment can be ready", "waves/rollout.go", `if allAvailable(live).Done &&`, `if false &&`, kubectl},
		{"a ReplicationController is waited for", "waves/ready.go", `return allAvailable(live), nil`, `return ready, nil`, kubectl},
		{"a Pod of an earlier revision is named", "workloads/explain.go", `stuck := isStuck(workload, &pod);`, `stuck := false;`, stuck},
		{"a Pod that would come back the same need not be deleted", "workloads/stuck.go",
			`return revision != set.Status.CurrentRevision`, `return true`, stuck},

		{"an unmounted volume is passed over", "workloads/uses.go", `if !used {`, `if !used && false {`, "./workloads MissingVolumeIsNamed"},
		{"binaryData makes no variable", "workloads/baseline.go",
			`hasBinary && !r.asFile`, `hasBinary && false`, "./workloads BinaryDataReachesOnly/envFrom"},
		{"a digest of other data has another ID", "workloads/baseline.go", `id += ";text"`, `id += ""`, "./workloads HasAnotherID"},
		{"a digest is compared by what it covers", "workloads/baseline.go",
			`case was.digest == c.digest(u.key, was.coverage):`, `case false:`, "./workloads HasAnotherID"},
		{"a listed key restarts nothing", "workloads/baseline.go", `, except: r.ignored}`, `}`, "./workloads KeysAndKinds"},
		{"a star lists all of one kind", "workloads/uses.go", `listed.name != "*" && `, ``, "./workloads KeysAndKinds"},
		{"a newly listed key is left out before it changes", "internal/kit/rollout/baselines.go",
			`restarter.Ignore = object.Annotation(next, key)`, `_ = next`, "./test/workloads KeyMayChangeInTheSync/a"},
		{"no Pod restarts onto an empty password", "internal/kit/rollout/configuration.go",
			`verify(live) != nil {`, `false {`, "./test/workloads OntoAnEmptyPassword"},

		{"a Job that becomes run-once keeps its run", "internal/kit/once/job.go", `rs.noteSameRevision(ref, object.Annotation(obj, keys.Revision))`, ``, revisions},
		{"a Job that stops being run-once keeps its run", "internal/kit/once/job.go",
			`return obj, rs.notePlainJob(ctx, ref, obj, content)`, `return obj, nil`, revisions},
		{"a revision's other name replaces nothing", "internal/converge/facts.go",
			` && was != t.req.SameRevision`, ``, "./test/workloads GainsOrLosesATTL/finished"},
		{"a claim template's metadata can be ignored", "internal/inplace/immutable.go",
			`if onlyMetadata {`, `if !onlyMetadata {`, "./test/workloads ClaimTemplatesAnnotation/by_default"},

		{"an emptied key is a loss", "internal/kit/once/keys.go", ` || value == ""`, ``, generated},
		{"a Secret with no generated key is lost", "internal/kit/once/keys.go", `if len(generated) == 0 {`, `if false {`, generated},
		{"a loss fails what is not waited for", "internal/kit/once/keys.go", `done && entry.Err == nil {`, `done {`, generated},
		{"a generated value is never overwritten", "internal/kit/once/keys.go", `if isBlank(before[key]) {`, `if true {`, generated},
		{"a whole Secret is adopted as it is", "internal/kit/once/keys.go", `!has && loss != nil`, `!has`, generated},
		{"a Secret that is not updated gets no key", "internal/kit/once/keys.go", `|| !update ||`, `|| !update && false ||`, generated},
		{"a stale parent adds no key", "internal/kit/once/keys.go", `err := set.Confirm(ctx);`, `err := error(nil);`, generated},
		{"a Secret is not generated with nothing but empty values", "internal/kit/once/secret.go",
			`len(g.keys) == 0 {`, `len(data) == 0 {`, "./internal/kit/once GeneratedEmpty"},
		{"an earlier release's receipt learns its keys", "internal/kit/once/keys.go",
			`set.Get(ctx, live) == nil {`, `false {`, "./internal/kit/once KeysAreLearnt"},
		{"a summary does not vouch for a password", "applyset/internal/notes/summary.go",
			`k.Verify[m.Ref] != nil || `, ``, "./test/workloads OntoAnEmptyPassword"},
		{"a managed key that is not desired goes", "internal/converge/facts.go", `t.change(desired).Strays() != nil`, `false`, strays},
		{"an immutable Secret keeps a stray key", "internal/inplace/stray.go", ` || c.Live.Object["immutable"] == true`, ``, strays},
	}...)
}
