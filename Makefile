LINT_VERSION := 2.12.2
# An installed golangci-lint of that version saves building it.
GOLANGCI_LINT ?= $(if $(filter $(LINT_VERSION),$(shell golangci-lint version --short 2>/dev/null)),golangci-lint,\
	go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION))

# The race detector needs a C compiler. Where there is none, the tests run without it.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# Without this, each package under the race detector would idle for a second before it exits.
export GORACE ?= atexit_sleep_ms=0

# Tests behind these tags are long sweeps, or need installed programs, which CONTRIBUTING.md lists.
TAGS := long,browser,clients,databases

.PHONY: run build test test-all test-without-race compile-tests simulate lint lint-console clean

run: build
	bin/trestle serve

build:
	CGO_ENABLED=0 go build -trimpath -o bin/trestle ./cmd/trestle

# Trestle beside other brokers. Options go in ARGS; see bench/README.md.
.PHONY: bench
bench: build
	python3 bench/compare $(ARGS)

test: test-without-race
	go test -vet=off $(RACE) ./...

test-all: SIZE := -tags long
test-all: test-without-race tests/clients/node_modules
	go test -vet=off $(RACE) -tags $(TAGS) ./...

# The race detector empties the pools that counts of allocations rely on, and slows sweeps of damage tenfold.
WITHOUT_RACE = $(shell grep -rl --include '*_test.go' --exclude-dir node_modules '^//go:build !race' .)
test-without-race:
	CGO_ENABLED=0 go test -vet=off -trimpath $(SIZE) $(sort $(dir $(WITHOUT_RACE))) \
		-run "$$(sed -n 's/^func \(Test[^(]*\).*/\1/p' $(WITHOUT_RACE) | paste -sd '|' -)"

# Fills Go's cache with what test-all needs, and runs nothing.
compile-tests:
	go list -export -deps -test $(RACE) -tags $(TAGS) ./... >/dev/null

# Random networks of gateways, on every core. FROM is the first seed.
SEEDS ?= 100000
FROM ?= 1
simulate:
	go test ./bridge/simulation -run RandomNetworks -count 1 -v -timeout 0 -seeds $(SEEDS) -from $(FROM)

.PHONY: dist fuzz vulncheck

# Binaries, packages and checksums, in dist/. An installed nfpm saves building it.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
VERSION ?= $(shell packaging/version.sh)
NFPM ?= $(or $(shell command -v nfpm),go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2)
dist:
	VERSION='$(VERSION)' NFPM='$(NFPM)' packaging/dist.sh $(PLATFORMS)

# Every fuzz target in the files and folders of FUZZ, one after another.
# Unbounded, the shrinking of new inputs would take most of the time.
FUZZ ?= .
FUZZTIME ?= 5m
fuzz:
	@targets=$$(grep -rHEo --include '*_test.go' --exclude-dir node_modules '^func Fuzz[A-Za-z0-9_]+' $(FUZZ)) || \
		{ echo 'there is no fuzz target in $(FUZZ)' >&2; exit 1; }; \
	echo "$$targets" | sort | while IFS=': ' read -r file _ target; do \
		echo "==> $$target in $$file"; \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit; \
	done

# It asks Go's vulnerability database, so it needs the network.
vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/trestle

# Real gateways under kills, power cuts and other faults, on Linux. Flags go in ARGS; see docs/reliability.md.
.PHONY: torture torture-short
torture: TORTURE_SIZE := -timeout 0 -seed 0 -kills 1000 -power-cuts 200 -disk-errors 100 -full-disks 20 -mesh-faults 300 -soak 20m
torture torture-short:
	go test -tags torture ./tests/torture/disk ./tests/torture/history
	go test -tags torture ./tests/torture -count 1 -v -parallel 10 $(TORTURE_SIZE) $(ARGS)

tests/%/node_modules: tests/%/package-lock.json
	cd tests/$* && npm ci --ignore-scripts --no-audit --no-fund

lint: $(if $(shell command -v npm),lint-console)
	go vet -tags $(TAGS),torture ./...
	$(GOLANGCI_LINT) run --build-tags $(TAGS),torture ./...

# The types of the console's JavaScript.
lint-console: tests/console/node_modules
	cd tests/console && npm run --silent check

clean:
	rm -rf bin tests/clients/node_modules tests/console/node_modules
