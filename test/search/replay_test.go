package search

import "testing"

// The tests that a search prints go here.

func TestOrphanHidesAMemberFromTheCollectorWhileItsChangeIsDenied(t *testing.T) {
	replay(t,
		"set notes=a collect=on",
		"settle",
		"deny notes Forbidden",
		"set notes=b orphan=on",
		"pass",
		"delete Foreground",
	)
}
