package fields

import (
	"errors"
	"maps"
	"strings"
)

// This file handles exceptions in a path. data[!host][!port] means all keys of data except host and port.

// parseExceptions adds the exceptions at the start of text to the path's last segment.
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

// HasExceptions reports whether p names all but some keys of that top-level map.
func (p Path) HasExceptions(field string) bool {
	return len(p) == 1 && p[0].key == field && p[0].except != ""
}

// restoreExceptions sets the excepted keys back to their desired values, after the rest of the map was ignored.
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
	parent[s.key] = all
	if len(all) == 0 {
		delete(parent, s.key)
	}
}
