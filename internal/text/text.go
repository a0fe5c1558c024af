// Package text keeps messages short.
package text

import (
	"fmt"
	"strings"
)

// Few joins the first n parts and counts the rest.
func Few(parts []string, n int, separator string) string {
	if len(parts) <= n {
		return strings.Join(parts, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(parts[:n], separator), separator, len(parts)-n)
}

// Clauses joins two with a semicolon. The second may be empty.
func Clauses(first, second string) string {
	if second == "" {
		return first
	}
	return first + "; " + second
}
