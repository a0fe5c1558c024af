package body

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// nextLine is the one character that JSON leaves as it is and YAML reads as a line break.
const nextLine = '\u0085'

// Encode returns content as JSON that means the same when it is read as YAML,
// which is how the server reads an apply.
func Encode(content map[string]any) ([]byte, error) {
	rest, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	var done []byte
	for {
		at := bytes.IndexFunc(rest, needsEscape)
		if at < 0 && done == nil {
			return rest, nil
		}
		if at < 0 {
			return append(done, rest...), nil
		}
		r, size := utf8.DecodeRune(rest[at:])
		done, rest = fmt.Appendf(append(done, rest[:at]...), `\u%04x`, r), rest[at+size:]
	}
}

// needsEscape reports whether YAML refuses r, or gives it a meaning, between double quotes.
func needsEscape(r rune) bool {
	return r >= 0x7f && (r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff)
}

// KeepFolded gives content the strings that live got from it when U+0085 was
// sent without an escape. While the desired object stays the same, putting them
// right would be a write, and maybe a restart, that nobody asked for.
func KeepFolded(content, live map[string]any) {
	var stored sets.Set[string]
	mapStrings(content, func(text string) string {
		if !strings.ContainsRune(text, nextLine) {
			return text
		}
		if stored == nil {
			stored = sets.New[string]()
			visitStrings(live, func(s string) { stored.Insert(s) })
		}
		var folded string
		quoted, _ := json.Marshal(text) // a string always encodes
		if stored.Has(text) || yaml.Unmarshal(quoted, &folded) != nil || !stored.Has(folded) {
			return text
		}
		return folded
	})
}

func mapStrings(value any, change func(string) string) any {
	switch typed := value.(type) {
	case string:
		if changed := change(typed); changed != typed {
			return changed
		}
	case []any:
		for i, item := range typed {
			typed[i] = mapStrings(item, change)
		}
	case map[string]any:
		for key, field := range typed {
			typed[key] = mapStrings(field, change)
		}
	}
	return value
}

func visitStrings(value any, visit func(string)) {
	switch value := value.(type) {
	case string:
		visit(value)
	case []any:
		for _, item := range value {
			visitStrings(item, visit)
		}
	case map[string]any:
		for _, field := range value {
			visitStrings(field, visit)
		}
	}
}
