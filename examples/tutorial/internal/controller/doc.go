// Package controller is the operator that docs/tutorial.md builds.
package controller
