# Tools and control planes are installed into the user's cache, not the checkout.

KUBERNETES_VERSIONS ?= 1.29.4 1.34.3 1.37.2
LATEST_CONTROLLER_RUNTIME := v0.25.3
CONTROLLER_RUNTIME_VERSIONS ?= v0.23.3 v0.24.1 $(LATEST_CONTROLLER_RUNTIME)

# Each Kubernetes is tested with go.mod's controller-runtime, and each controller-runtime on the default Kubernetes.
BASE_KUBERNETES := 1.34.3
BASE_CONTROLLER_RUNTIME := v0.23.3
MATRIX := $(sort $(KUBERNETES_VERSIONS:%=%/$(BASE_CONTROLLER_RUNTIME)) $(CONTROLLER_RUNTIME_VERSIONS:%=$(BASE_KUBERNETES)/%))

# Most tests wait on a control plane, so more run at once than there are cores.
TEST_FLAGS ?= -parallel=6 -timeout=20m
FUZZTIME ?= 30s

# How long a search starts new histories, and the seed of the first. The default seed is new each time.
SEARCHTIME ?= 2m
SEED ?= $(shell date +%s)000

# The race detector otherwise sleeps for a second at the end of each package's tests.
export GORACE ?= atexit_sleep_ms=0

# The commit or tag whose API must still work.
REF ?= bbc5d3b

# This test builds an earlier release from its commit, which a shallow clone or an archive lacks.
UPGRADE_TEST := TestUpgradeFromTheLastReleaseAndRollBack

# hack/controlplane is a module too, but has no code.
MODULES := . $(patsubst %/go.mod,%,$(wildcard benchmarks/go.mod))

# The assignment stands alone, so that a failed install fails the recipe.
WITH_ASSETS = KUBEBUILDER_ASSETS=$$(hack/assets.sh) && export KUBEBUILDER_ASSETS &&

.PHONY: help assets test test-fast test-upgrade soak search fuzz mutate test-matrix record-answers lint vet build-latest apidiff demo bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s%s\n", $$1, $$2 }' Makefile

assets: ## Install the control plane's binaries and print their directory
	@hack/assets.sh

test: ## Run the tests with the race detector
	$(WITH_ASSETS) go test -race -vet=off $(TEST_FLAGS) -skip $(UPGRADE_TEST) ./...

test-fast: ## Run the tests of the packages that need no control plane
	@packages=$$(hack/fast-packages.sh) && go test -vet=off $$packages

test-upgrade: ## Upgrade an operator from an earlier release and roll it back; needs git history
	$(WITH_ASSETS) go test -race -vet=off $(TEST_FLAGS) -run $(UPGRADE_TEST) ./examples/bundle/...

soak: fuzz ## Fuzz, and run the tests in their long forms
	$(WITH_ASSETS) RECONCILEKIT_SOAK=1 go test -race $(TEST_FLAGS) -count=1 -timeout=4h ./...

search: ## Play random histories for SEARCHTIME from SEED; with MUTANT=REGEXP, against each such mutant
ifdef MUTANT
	@$(WITH_ASSETS) go run ./hack/mutate -search $(SEARCHTIME) -seed $(SEED) "$(MUTANT)"
else
	$(WITH_ASSETS) go test -vet=off -count=1 -timeout=0 -v -run RandomHistories ./test/search -search.for $(SEARCHTIME) -search.seed $(SEED)
endif

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; $(WITH_ASSETS) grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file func; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${func#func }\$$" -fuzztime $(FUZZTIME); \
	done

mutate: ## Take out each safety rule in turn, and fail unless a test notices
	@$(WITH_ASSETS) go run ./hack/mutate

test-matrix: ## Run the tests on each Kubernetes version, and with each controller-runtime
	@set -e; for pair in $(MATRIX); do \
		kubernetes=$${pair%/*}; runtime=$${pair#*/}; \
		echo "Kubernetes $$kubernetes, controller-runtime $$runtime"; \
		KUBEBUILDER_ASSETS=$$(hack/assets.sh $$kubernetes); export KUBEBUILDER_ASSETS; \
		hack/with-controller-runtime.sh $$runtime go test $(TEST_FLAGS) -count=1 ./...; \
	done

record-answers: ## Record each Kubernetes version's refusals, for the tests of internal/fail
	@set -e; for kubernetes in $(KUBERNETES_VERSIONS); do \
		KUBEBUILDER_ASSETS=$$(hack/assets.sh $$kubernetes); export KUBEBUILDER_ASSETS; \
		go run ./hack/answers; \
	done

lint: ## Run golangci-lint on every module
	@set -e; lint=$$(hack/tool.sh golangci-lint); for module in $(MODULES); do \
		echo "golangci-lint in $$module"; \
		(cd $$module && "$$lint" run --config "$(CURDIR)/.golangci.yml" ./...); \
	done

vet: ## Run go vet on every module
	@set -e; for module in $(MODULES); do echo "go vet in $$module"; go -C $$module vet ./...; done

build-latest: ## Vet against the newest supported controller-runtime
	hack/with-controller-runtime.sh $(LATEST_CONTROLLER_RUNTIME) go vet ./...

apidiff: ## Fail if the public API is incompatible with that of REF
	@hack/apidiff.sh "$(REF)"

demo: ## Show an operator at work on a local control plane
	@$(WITH_ASSETS) go run ./examples/bundle/demo

bench: ## Measure the library against its peers
	@$(WITH_ASSETS) cd benchmarks && go run .
