package fields

import (
	"errors"
	"maps"
	"strings"
)

// This file has the end of a path such as data[!host][!port]: all of a map but those keys.

// parseExceptions reads those that text begins with into the path's last segment.
func parseExceptions(path Path, text string) (rest string, err error) {
	last := &path[len(path)-1]
	for strings.HasPrefix(text, "[!") {
		key, after, closed := strings.Cut(text[2:], "]")
		if !closed || key == "" || last.list {
			return "", errors.New("expected a map and the keys to leave out, as in data[!host][!port]")
		}
		last.except, text = last.except+key+"]", after
	}
	if trimmed := strings.TrimSpace(text); last.except != "" && trimmed != "" && trimmed[0] != ',' {
		return "", errors.New("nothing can follow [!key]")
	}
	return text, nil
}

// restoreExceptions gives those keys of parent's map the values that they have in desired.
func (s segment) restoreExceptions(parent map[string]any, desired any) {
	if s.except == "" || parent == nil {
		return
	}
	values, _ := desired.(map[string]any)
	left, _ := parent[s.key].(map[string]any)
	all := map[string]any{}
	maps.Copy(all, left)
	for key := range strings.SplitSeq(strings.TrimSuffix(s.except, "]"), "]") {
		if value, ok := values[key]; ok {
			all[key] = value
		} else {
			delete(all, key)
		}
	}
	if parent[s.key] = all; len(all) == 0 {
		delete(parent, s.key)
	}
}
