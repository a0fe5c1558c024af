package main

import (
	"encoding/json"
	"sync"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

// changeLog shows the changes and failures in the operator's own log, and drops the rest.
type changeLog struct{ seen sync.Map }

func (l *changeLog) logger() logr.Logger {
	return funcr.NewJSON(func(text string) {
		var line struct{ Msg, Action, Object, Error string }
		switch err := json.Unmarshal([]byte(text), &line); {
		case err != nil:
		case line.Action != "":
			say("operator", "%s %s", line.Action, line.Object)
			l.seen.Store(line.Action+" "+line.Object, true)
		case line.Msg == "Reconciler error":
			say("operator", "failed: %s", line.Error)
		}
	}, funcr.Options{})
}

func (l *changeLog) has(change string) bool {
	_, ok := l.seen.Load(change)
	return ok
}
