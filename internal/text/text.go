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

// Listed returns the prefix with the first three items and a count of the others, or "" if there are none.
func Listed[T fmt.Stringer](prefix string, items []T) string {
	if len(items) == 0 {
		return ""
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return prefix + Few(names, 3, ", ")
}
