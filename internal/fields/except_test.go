package fields

import (
	"fmt"
	"testing"
)

func TestAPathCanLeaveOutSomeKeysOfAMap(t *testing.T) {
	paths, err := ParsePaths("data[!host][!ca.crt][!gone], type")
	if err != nil {
		t.Fatal(err)
	}
	desired := func() map[string]any {
		return map[string]any{"data": map[string]any{"host": "new", "ca.crt": "ca", "password": ""}}
	}
	owned := map[string]any{"f:data": map[string]any{"f:host": map[string]any{}, "f:gone": map[string]any{}, "f:password": map[string]any{}}}
	live := map[string]any{
		"metadata": map[string]any{"managedFields": []any{map[string]any{"manager": "us", "operation": "Apply", "fieldsV1": owned}}},
		"data":     map[string]any{"host": "old", "gone": "x", "password": "made", "theirs": "y"},
	}
	for want, live := range map[string]map[string]any{
		"map[data:map[ca.crt:ca host:new password:made]]": live,
		"map[data:map[ca.crt:ca host:new]]":               nil,
	} {
		got := desired()
		if Leave(paths, got, live, "us"); fmt.Sprint(got) != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if got := fmt.Sprint(live["data"]); got != "map[gone:x host:old password:made theirs:y]" {
		t.Errorf("the live object was changed to %s", got)
	}
	for _, bad := range []string{"[!a]", "data[!]", "data[!a", "data[!a].b", "items[*][!a]"} {
		if _, err := ParsePaths(bad); err == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
}
