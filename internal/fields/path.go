package fields

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Path names fields. It begins and ends with a key.
type Path []segment

// segment is a map key, or, for a list, the items whose key has the value. With no key, all items.
type segment struct {
	list       bool
	key, value string
	// except has the keys of this map that the path does not name, each followed by a bracket.
	except string
}

// ParsePaths reads paths with commas between them.
func ParsePaths(text string) ([]Path, error) {
	var all []Path
	for rest := strings.TrimSpace(text); rest != ""; {
		path, next, err := parsePath(rest)
		if err == nil {
			err = path.check()
		}
		if err != nil {
			return nil, fmt.Errorf("field path %q: %w", object.Clip(rest, 200), err)
		}
		all, rest = append(all, path), strings.TrimSpace(next)
	}
	return all, nil
}

func parsePath(text string) (path Path, rest string, err error) {
	for text = strings.TrimPrefix(text, "."); ; {
		var next segment
		if strings.HasPrefix(text, "[") {
			if next, text, err = parseBracket(text[1:]); err != nil {
				return nil, "", err
			}
		} else {
			end := strings.IndexAny(text+",", ".[], \t\r\n\"")
			next.key, text = text[:end], text[end:]
			if next.key == "" || strings.ContainsAny(next.key, "*/") {
				return nil, "", errors.New(`expected a field name, as in spec.replicas, items[*].name or labels["a.b/c"]`)
			}
		}
		path = append(path, next)
		if text, err = parseExceptions(path, text); err != nil {
			return nil, "", err
		}
		switch trimmed := strings.TrimSpace(text); {
		case trimmed == "" || trimmed[0] == ',':
			return path, strings.TrimPrefix(trimmed, ","), nil
		case text[0] == '.':
			text = text[1:]
		case text[0] != '[':
			return nil, "", fmt.Errorf("unexpected %q", text[0])
		}
	}
}

func parseBracket(text string) (segment, string, error) {
	if strings.HasPrefix(text, `"`) {
		quoted, err := strconv.QuotedPrefix(text)
		rest, closed := strings.CutPrefix(text[len(quoted):], "]")
		if err != nil || !closed {
			return segment{}, "", errors.New(`a quoted key must end in "]`)
		}
		key, err := strconv.Unquote(quoted)
		return segment{key: key}, rest, err
	}
	inside, rest, closed := strings.Cut(text, "]")
	key, value, _ := strings.Cut(inside, "=")
	switch {
	case closed && inside == "*":
		return segment{list: true}, rest, nil
	case closed && key != "" && value != "":
		return segment{list: true, key: key, value: value}, rest, nil
	}
	return segment{}, "", errors.New(`expected [*], [key=value] or ["key"]`)
}

func (p Path) check() error {
	if p[0].list || p[len(p)-1].list {
		return errors.New("it must begin and end with a field name")
	}
	if p[0].key == "apiVersion" || p[0].key == "kind" ||
		p[0].key == "metadata" && (len(p) == 1 || !slices.Contains([]string{"labels", "annotations", "finalizers"}, p[1].key)) {
		return errors.New("an object's identity cannot be ignored")
	}
	return nil
}
