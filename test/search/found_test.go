package search

import "testing"

// These are histories that a search has found, cut down.

func TestAWorkloadIsRestartedForAnInputOfALaterWaveBeforeReady(t *testing.T) {
	for _, nowait := range []string{"nowait=", "nowait=on"} {
		t.Run(nowait, func(t *testing.T) {
			replay(t, "start unwatched", "set web=1 settings=a settings.wave=1 restart=on "+nowait, "settle", "set settings=b", "pass")
		})
	}
}

func TestAnInputThatALaterStageHasJustBegunToUseRestartsIt(t *testing.T) {
	for _, crash := range []string{"crash 2", "crash 3"} {
		t.Run(crash, func(t *testing.T) {
			replay(t, "set web=1 web.wave=1 settings=a restart=on stages=on", "settle", "set rename=on", crash, "set settings=b", "settle")
		})
	}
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

func TestAnOrphaningRecreateLeavesNoPodBehind(t *testing.T) {
	for name, steps := range map[string][]string{
		"the parent is deleted":             {"delete Background"},
		"while the operator is down":        {"start kit", "delete Background"},
		"and is left to the collector":      {"set collect=on", "pass", "delete Background"},
		"the workload is dropped":           {"set db= notes=a", "start kit"},
		"the selector leaves the Pods, too": {"set selector=x", "run", "set db= notes=a"},
	} {
		t.Run(name, func(t *testing.T) {
			replay(t, append([]string{"set db=1 recreate=orphan", "settle", "set size=2Gi", "pass"}, steps...)...)
		})
	}
}

func TestAnOrphaningRecreateKeepsTheStampsOfRestarts(t *testing.T) {
	replay(t,
		"set db=1 settings=a restart=on recreate=orphan",
		"settle",
		"set settings=b",
		"settle",
		"roll db",
		"settle",
		"set size=2Gi",
		"settle",
		"set replicas=2",
	)
}

func TestAnOrphaningRecreateLosesNoRestart(t *testing.T) {
	replay(t,
		"set db=1 settings=a restart=on recreate=orphan",
		"settle",
		"set settings=b size=2Gi",
	)
}

func TestAResizeThatIsPutOffIsNotReadyOnceTheOptionIsOff(t *testing.T) {
	replay(t,
		"set db=1 grow=on",
		"settle",
		"rewrite",
		"set size=4Gi",
		"pass",
		"set grow=",
	)
}

func TestAMemberThatOldPodsUseHoldsNoSwitchToTheCollector(t *testing.T) {
	replay(t,
		"set db=1 settings=a canary=partition",
		"settle",
		"set rename=on collect=on",
	)
}

func TestASwitchToTheCollectorHoldsNoLaterStage(t *testing.T) {
	replay(t,
		"set notes=a sealed=a sealed.wave=1 stages=on",
		"settle",
		"set collect=on",
	)
}

func TestANewImageWithNewDataMakesOneTemplateUnderOnDelete(t *testing.T) {
	replay(t,
		"set db=1 settings=a restart=on canary=OnDelete",
		"settle",
		"set db=2 settings=b",
	)
}

func TestAWorkloadThatIsTakenBackWithANewImageAndNewDataRollsOnce(t *testing.T) {
	replay(t,
		"set web=1 settings=a restart=on keep=always",
		"settle",
		"set web=",
		"settle",
		"set web=2 settings=b",
	)
}

func TestAnAdditionGoesInTheRolloutThatTurnsExactTemplatesOn(t *testing.T) {
	replay(t,
		"set web=1",
		"settle",
		"debug web",
		"settle",
		"set web=2 exact=on",
	)
}

func TestANewWaveIsNoReasonToRecreateWhatAWebhookRewrote(t *testing.T) {
	for _, recreate := range []string{"recreate=", "recreate=on"} {
		t.Run(recreate, func(t *testing.T) {
			replay(t, "rewrite", "set sealed=a "+recreate, "settle", "set sealed.wave=1", "settle", "start kit", "settle", "set sealed=b")
		})
	}
}

func TestACachedWorkloadFromBeforeAChangeLetsNothingThatItUsesBePruned(t *testing.T) {
	replay(t,
		"start small",
		"set web=1 settings=a",
		"settle",
		"silence",
		"set rename=on nowait=on",
		"pass",
		"set rename= nowait=",
		"pass",
	)
}

func TestWhatAPodOfAnAbandonedTemplateUsesStays(t *testing.T) {
	replay(t,
		"set db=1 settings=a",
		"settle",
		"set canary=OnDelete rename=on",
		"settle",
		"evict db",
		"settle",
		"set canary=partition rename=",
	)
}

func TestAServiceKeepsItsSelectorBesideAResizeThatIsRefused(t *testing.T) {
	replay(t,
		"set db=1 service=on grow=on",
		"settle",
		"set selector=x size=2Gi",
	)
}

func TestTwoOwnersThatAdoptDoNotFightOverAClaim(t *testing.T) {
	replay(t, "start small", "set claim=on notes=a notes.keep=teardown adopt=on", "settle", "rival on", "settle", "start kit", "settle")
}

func TestARestoredParentIsOrphanedBeforeItsFirstPass(t *testing.T) {
	replay(t, "set notes=a", "settle", "restore", "delete Orphan", "pass")
}

func TestAParentThatIsRestoredInMidReplacementFinishesIt(t *testing.T) {
	for _, options := range []string{"grow=on", "grow=on collect=on", "recreate=orphan"} {
		for _, then := range []string{"set db= notes=a", "set notes=a"} {
			t.Run(options+", "+then, func(t *testing.T) {
				replay(t, "set db=1 "+options, "settle", "roll db", "settle", "set size=2Gi", "pass", "restore", then, "settle")
			})
		}
	}
}

func TestAServiceKeepsItsSelectorBesideAWorkloadThatIsNotUpdated(t *testing.T) {
	replay(t, "set db=1 service=on", "settle", "set selector=x db.update=false", "settle")
}

func TestAKindThatWasRecordedWithALostReplyOutlastsTheRecord(t *testing.T) {
	replay(t, "start unwatched", "set notes=a", "settle", "set token=a", "lose 1", "settle", "replace", "set token=", "pass")
}

func TestClaimsGrowThoughTheFirstReadOfTheirNewStatefulSetFails(t *testing.T) {
	for _, fault := range []string{"fail 1", "fail 2", "fail 3"} {
		t.Run(fault, func(t *testing.T) {
			replay(t, "set db=1", "settle", "delete Background", "settle", "forbid write persistentvolumeclaims", "set grow=on size=3Gi", fault, "pass")
		})
	}
}

func TestAListIsEmptiedWhileAReplacementIsPutOff(t *testing.T) {
	for _, options := range []string{"ask=", "ask=on"} {
		t.Run(options, func(t *testing.T) {
			replay(t, "set db=1 settings=a grow=on "+options, "settle", "rewrite", "set size=2Gi settings=", "settle")
		})
	}
}

func TestATakeoverFromApplyThatIsInterruptedDoubtsNoJob(t *testing.T) {
	for _, fault := range []string{"lose 1", "lose 2", "crash 2"} {
		t.Run(fault, func(t *testing.T) {
			replay(t, "start small", "set notes=a sealed=a", "settle", "start unwatched", "set job=1", fault, "settle")
		})
	}
}
