package manifest

import (
	"bytes"
	"fmt"
)

// The package comment and docs/manifests.md state these numbers.
const (
	maxBytes       = 64 << 20
	maxDocuments   = 100_000
	maxSeparators  = 3_000_000
	maxDepth       = 256
	maxFolderDepth = 64
	maxAliasValues = 1_000_000
	maxAliasBytes  = 64 << 20
)

var (
	errTooLarge      = fmt.Errorf("the input is over the limit of %d MiB", maxBytes>>20)
	errTooManyDocs   = fmt.Errorf("the input is over the limit of %d documents", maxDocuments)
	errTooDense      = fmt.Errorf("the input is over the limit of %d separators (commas, colons, brackets and dashes)", maxSeparators)
	errTooDeep       = fmt.Errorf("values nest deeper than the limit of %d levels", maxDepth)
	errFolderTooDeep = fmt.Errorf("folders nest deeper than the limit of %d levels", maxFolderDepth)
	errAliasBomb     = fmt.Errorf("aliases expand past the limit of %d values or %d MiB", maxAliasValues, maxAliasBytes>>20)
)

// usage is what one call has consumed, over all of its files.
type usage struct {
	bytes, documents, separators int
	aliasValues, aliasBytes      int
}

// addSeparators bounds the parser's memory before it runs. The size limit
// cannot, since two bytes of text can become a node of 150 bytes.
func (u *usage) addSeparators(text []byte) error {
	for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n"} {
		u.separators += bytes.Count(text, []byte(separator))
	}
	if u.separators > maxSeparators {
		return errTooDense
	}
	return nil
}

func (u *usage) addExpansion(line int, e extent) error {
	u.aliasValues += e.values
	u.aliasBytes += e.bytes
	if u.aliasValues > maxAliasValues || u.aliasBytes > maxAliasBytes {
		return errorAt(line, "%w", errAliasBomb)
	}
	return nil
}
