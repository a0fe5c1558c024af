package manifest

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// scalar returns the value that kubectl sends for n. Its errors leave out the
// text and the tag, since either may be a password.
func scalar(n *yaml.Node) (any, error) {
	switch n.Tag {
	case tagNull:
		return nil, nil
	case tagTimestamp, tagMerge:
		return n.Value, nil
	case tagString:
		if b, ok := boolean(n.Value); ok && n.Style == 0 {
			return b, nil
		}
		return n.Value, nil
	case tagBool:
		if b, ok := boolean(n.Value); ok {
			return b, nil
		}
	case tagInt, tagFloat:
		return number(n)
	case tagBinary:
		var s string
		if n.Decode(&s) == nil && utf8.ValidString(s) {
			return s, nil
		}
	}
	return nil, errorAt(n.Line, "a value has a tag that is unknown or does not fit it; quote a value that starts with !")
}

// boolean follows YAML 1.1, as kubectl does. The parser follows 1.2.
func boolean(text string) (value, ok bool) {
	switch text {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// number returns an int64 if the number is whole and fits, as a trip through
// JSON would, and otherwise a float64.
func number(n *yaml.Node) (any, error) {
	if n.Tag == tagInt {
		if i, err := strconv.ParseInt(strings.ReplaceAll(n.Value, "_", ""), 0, 64); err == nil {
			return i, nil
		}
	}
	var f float64
	if n.Decode(&f) != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return nil, errorAt(n.Line, "a number has no JSON form; put it in quotes if it is text")
	}
	if i, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
		return i, nil
	}
	return f, nil
}

// keyText returns the JSON key that kubectl sends for n.
func keyText(n *yaml.Node) (string, error) {
	switch v, err := scalar(n); v := v.(type) {
	case nil:
		return "", cmp.Or(err, errorAt(n.Line, "a key is null; put it in quotes"))
	case string:
		return v, nil
	case float64:
		return strconv.FormatFloat(v, 'g', -1, 32), nil
	default:
		return fmt.Sprint(v), nil
	}
}

// asWritten returns a scalar as text, so that 1.10 does not become 1.1.
func asWritten(n *yaml.Node) (string, error) {
	switch n.Tag {
	case tagNull:
		return "", nil
	case tagString, tagBool, tagInt, tagFloat:
		return n.Value, nil
	}
	return keyText(n)
}
