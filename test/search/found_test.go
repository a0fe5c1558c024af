package search

import "testing"

// These are histories that a search has found, cut down.

func TestAWorkloadIsRestartedForAnInputOfALaterWaveBeforeReady(t *testing.T) {
	replay(t,
		"start unwatched",
		"set web=1 settings=a settings.wave=1 restart=on",
		"settle",
		"set settings=b",
		"pass",
	)
}

func TestAJobRunsAgainAfterAnotherSpecHasBegunToRun(t *testing.T) {
	replay(t,
		"start unwatched",
		"set job=1 ttl=on",
		"settle",
		"remove job",
		"set job=2",
		"crash 1",
		"set job=1",
	)
}
