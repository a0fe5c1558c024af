version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - errorlint
    - lll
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
    lll:
      line-length: 140
      tab-width: 4
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    staticcheck:
      # The defaults, less the QF group, which suggests rewrites and finds no faults.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
  # These are here and not in nolint comments. The linter's cache is shared by all checkouts, and
  # it looks for the comments in the one that it saw first, which may be gone.
  exclusions:
    rules:
      # These walk a tree of errors, where errors.As would stop at the first match.
      - path: (report/error|internal/fail/\w+)\.go$
        linters: [errorlint]
        text: type (switch|assertion) on error
      # envtest has deprecated the field, but its Start still writes it.
      - path: clustertest/apiserver\.go$
        linters: [staticcheck]
        text: "SA1019: server.Args"
      # A row of a table reads best on one line, and a mutant quotes source as it stands.
      - path: _test\.go$
        linters: [lll]
      - path: hack/mutate/\w+\.go$
        linters: [lll]
        source: ^\s+[{"`]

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
