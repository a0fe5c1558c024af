package main

func init() {
	mutants = append(mutants, []mutant{
		{"data that a workload newly uses is no change", "workloads/baseline.go",
			`case was.digest == "", was.digest == now.digest:`, `case was.digest == now.digest:`, "./workloads UsingOtherKeys"},
		{"a restart rests on live reads", "workloads/restart.go",
			`switch v, err = r.examine(ctx, r.Client, ref, live); {`, `switch v, err = r.examine(ctx, r.inputs(), ref, live); {`, "./workloads LaggingReader"},
		{"turning restarts on again restarts nothing", "sync.go",
			`rollout.EndEpoch(&p.store.Progress)`, `_ = rollout.EndEpoch`, "./test/workloads OnlyAChangeOfData"},
		{"an edit that is about to be undone restarts nothing", "internal/kit/rollout/restarts.go",
			`early || err != nil {`, `err != nil {`, "./test/workloads EditThatIsUndone"},
		{"a new template waits for its dry run", "internal/kit/rollout/restarts.go",
			`return report.Entry{}, planned[0].Err //`, `return report.Entry{}, nil //`, "./test/workloads FailedDryRun"},
		{"a resize leaves the Pods running", "workloads/replace.go",
			`metav1.DeletePropagationOrphan`, `metav1.DeletePropagationBackground`, "./workloads VolumesGrow"},
		{"a resize spares a neighbour's claims", "internal/volumes/volumes.go",
			`ours && err == nil && strconv.FormatUint(n, 10) == ordinal {`, `ours && (err == nil || n == 0) {`, "./workloads VolumesGrow"},
		{"a resize's record must be vouched for", "internal/away/keeper.go",
			`ours != seal &&`, `ours == "" &&`, "./workloads NoClaimVouchesFor"},
		{"a teardown finishes a resize first", "teardown.go",
			`p.kit.grower.Resume(ctx, p.parent)`, `report.Entries(nil), error(nil)`, "./test/workloads DeletedDuringAResize"},
	}...)
}
