package manifest

import (
	"bytes"
	"fmt"
	"strings"
)

// The package comment states these numbers.
const (
	maxBytes       = 64 << 20
	maxDocuments   = 100_000
	maxSeparators  = 3_000_000
	maxDepth       = 256
	maxFolderDepth = 64
	maxAliasValues = 1_000_000
	maxAliasBytes  = 64 << 20
	// A call may spend costPerByte for each byte that it reads, and is
	// granted at least freeBytes. The garbage collector can double that.
	costPerByte = 40
	freeBytes   = 10 << 20
)

// Costs are in bytes of memory. Slow work is charged as if it were large.
const (
	nodeCost     = 170    // A yaml.Node, until its document is converted.
	valueCost    = 48     // A key or value in the result.
	mapCost      = 336    // The smallest Go map.
	commentCost  = 400    // The parser's record of a comment.
	parserCost   = 1000   // Starting the YAML parser.
	floatCost    = 150    // Parsing a number such as 0.5.
	matchCost    = 16     // A byte that goes through a regular expression.
	exponentCost = 10_000 // Parsing a number such as 5e-324.
)

var (
	errTooLarge      = fmt.Errorf("the input is over the limit of %d MiB", maxBytes>>20)
	errTooManyDocs   = fmt.Errorf("the input is over the limit of %d documents", maxDocuments)
	errTooDense      = fmt.Errorf("the input is over the limit of %d separators (commas, colons, brackets and dashes)", maxSeparators)
	errTooDeep       = fmt.Errorf("values nest deeper than the limit of %d levels", maxDepth)
	errFolderTooDeep = fmt.Errorf("folders nest deeper than the limit of %d levels", maxFolderDepth)
	errAliasBomb     = fmt.Errorf("aliases expand past the limit of %d values or %d MiB", maxAliasValues, maxAliasBytes>>20)
	errTooCostly     = fmt.Errorf("the input has too many values, comments or tags for the limit of %d bytes of memory per byte; "+
		"split a large list into documents", costPerByte)
)

// usage is what one call has consumed, over all of its files.
type usage struct {
	bytes, documents, separators int
	aliasValues, aliasBytes      int
	// nodes counts the current document's nodes, which are freed after it. spent only grows.
	nodes int
	spent int64
}

func (u *usage) spend(line int, cost int64) error {
	u.spent += cost
	if u.spent+int64(u.nodes)*nodeCost > int64(max(u.bytes, freeBytes))*costPerByte {
		return errorAt(line, "%w", errTooCostly)
	}
	return nil
}

// reserve charges the most that the YAML parser can spend on s, since nothing
// can stop it once it runs.
func (u *usage) reserve(s section) error {
	// A separator brings at most a key and a value.
	u.nodes = 2*separators(s.text) + bytes.Count(s.text, []byte("&"))
	var comments, directives, deepest, above int64
	for line := range bytes.FieldsFuncSeq(s.text, isLineBreak) {
		content := bytes.TrimLeft(line, " \t-?:\ufeff")
		indent := int64(len(line) - len(content))
		deepest = max(deepest, indent)
		// Whole-line comments at one indent share a record.
		column := int64(bytes.IndexByte(line, '#')) + 1
		whole := column > 0 && len(bytes.TrimLeft(line[:column-1], " ")) == 0
		if column > 0 && (!whole || column != above) {
			comments++
		}
		above = 0
		if whole {
			above = column
		}
		if bytes.HasPrefix(content, []byte("%TAG")) {
			directives += int64(len(content))
		}
	}
	// The parser goes over the comments for each block that ends, and copies a
	// directive's prefix into each tag.
	tags := int64(bytes.Count(s.text, []byte("!")))
	return u.spend(s.line, parserCost+comments*(commentCost+deepest)+tags*directives+exponents(s.text))
}

// isLineBreak follows the parser, which reads YAML 1.1.
func isLineBreak(r rune) bool { return r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' }

func separators(text []byte) (count int) {
	for _, s := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\u0085", "-\u2028", "-\u2029"} {
		count += bytes.Count(text, []byte(s))
	}
	return count
}

// exponents returns the cost of what may be numbers near the ends of float64's
// range, which take a thousand times as long to parse as others.
func exponents(text []byte) (cost int64) {
	for i := 1; i < len(text); i++ {
		if text[i]|0x20 == 'e' && strings.IndexByte("0123456789._", text[i-1]) >= 0 {
			digits := bytes.TrimLeft(text[i+1:], "+-_0")
			rest := bytes.TrimLeft(digits, "0123456789_")
			if len(digits)-len(rest) >= 3 && (len(rest) == 0 || rest[0]|0x20 < 'a' || rest[0]|0x20 > 'z') {
				cost += exponentCost
			}
		}
	}
	return cost
}
