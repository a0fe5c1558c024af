# Tools and control planes are installed into the user's cache, not the checkout.

KUBERNETES_VERSIONS ?= 1.29.4 1.34.3 1.37.2
LATEST_CONTROLLER_RUNTIME := v0.25.3
CONTROLLER_RUNTIME_VERSIONS ?= v0.23.3 $(LATEST_CONTROLLER_RUNTIME)

# Most tests wait on a control plane, so more run at once than there are cores.
TEST_FLAGS ?= -parallel=6 -timeout=20m
FUZZTIME ?= 30s

# The commit or tag whose API must still work.
REF ?= bbc5d3b

# This test builds the last release from its commit, which a shallow clone or an archive lacks.
UPGRADE_TEST := TestUpgradeFromTheLastReleaseAndRollBack

# hack/controlplane is a module too, but has no code.
MODULES := . $(patsubst %/go.mod,%,$(wildcard benchmarks/go.mod))

# The assignment stands alone, so that a failed install fails the recipe.
WITH_ASSETS = KUBEBUILDER_ASSETS=$$(hack/assets.sh) && export KUBEBUILDER_ASSETS &&

.PHONY: help assets test test-upgrade soak fuzz mutate test-matrix lint vet build-latest apidiff demo bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s%s\n", $$1, $$2 }' Makefile

assets: ## Install the control plane's binaries and print their directory
	@hack/assets.sh

test: ## Run the tests with the race detector
	$(WITH_ASSETS) go test -race -vet=off $(TEST_FLAGS) -skip $(UPGRADE_TEST) ./...

test-upgrade: ## Upgrade an operator from the last release and roll it back; needs git history
	$(WITH_ASSETS) go test -race -vet=off $(TEST_FLAGS) -run $(UPGRADE_TEST) ./examples/bundle/...

soak: fuzz ## Fuzz, and run the tests in their long forms
	$(WITH_ASSETS) RECONCILEKIT_SOAK=1 go test -race $(TEST_FLAGS) -count=1 -timeout=4h ./...

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; $(WITH_ASSETS) grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file func; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${func#func }\$$" -fuzztime $(FUZZTIME); \
	done

mutate: ## Take out each safety rule in turn, and fail unless a test notices
	@$(WITH_ASSETS) go run ./hack/mutate

test-matrix: ## Run the tests on each Kubernetes version with each controller-runtime
	@set -e; for kubernetes in $(KUBERNETES_VERSIONS); do \
		KUBEBUILDER_ASSETS=$$(hack/assets.sh $$kubernetes); export KUBEBUILDER_ASSETS; \
		for runtime in $(CONTROLLER_RUNTIME_VERSIONS); do \
			echo "Kubernetes $$kubernetes, controller-runtime $$runtime"; \
			hack/with-controller-runtime.sh $$runtime go test $(TEST_FLAGS) -count=1 ./...; \
		done; \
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

apidiff: ## Fail if the public API is incompatible with that of REF, by default the last release
	@hack/apidiff.sh "$(REF)"

demo: ## Show an operator at work on a local control plane
	@$(WITH_ASSETS) go run ./examples/bundle/demo

bench: ## Measure the library against its peers
	@$(WITH_ASSETS) cd benchmarks && go run .
