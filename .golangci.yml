version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - revive
    - unconvert
  settings:
    errcheck:
      # Nothing useful can be done when printing to a terminal fails.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    staticcheck:
      # The defaults, less the QF group, which suggests rewrites and finds no faults.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/reconcilekit/reconcilekit

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
