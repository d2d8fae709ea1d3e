# Every target but lint, compat, kafka-test, alerts-test, ui-test, s3-test, deploy-test, install-test and bench needs only Go and make.

GO ?= go
GOLANGCI_LINT ?= golangci-lint

# Go takes the version from git, wherever git can tell. VERSION=v1.2.3 names a build from anything else.
VERSION =
STAMP = -buildvcs=$(shell git ls-files --error-unmatch go.mod >/dev/null 2>&1 && echo true || echo false)
BUILD = $(GO) build -trimpath $(STAMP)
LDFLAGS = -X main.givenVersion=$(VERSION)
# The processors that dist packs for.
ARCHES ?= amd64 arm64
BIN = bin
DIST = dist

# The race detector needs cgo, and so a C compiler. `make test RACE=` turns it off.
RACE ?= $(shell command -v $(firstword $(shell $(GO) env CC)) >/dev/null 2>&1 && echo -race)
# .ci/run has vet and the linter, which go test would repeat for every dependency.
TEST = CGO_ENABLED=$(if $(RACE),1,0) $(GO) test -vet=off $(RACE)

# These start whole deployments as processes, so they run last, and two at a time, the longest first.
DEPLOYMENTS = ./cmd/... ./chaos/internal/rehearsal ./chaos/...
# Most of these tests' time is spent waiting for timers, so more run at once than there are cores.
WAITERS = ./internal/pair/copying ./metadata/member ./internal/move ./mirror/... ./internal/pair/...
OTHERS = $(filter-out $(shell $(GO) list -e $(DEPLOYMENTS) $(WAITERS)),$(shell $(GO) list -e ./...))

# What drills, soak, simulate and fuzz run. DRILLS is every named drill unless it is set.
DRILLS ?= $$(bin/holdfast drill --list | awk '$$1 != "random" { print $$1 }')
RUNS ?= 5
SOAKS ?= random transactions
SEEDS ?= 1 2 3 4 5 6 7 8 9 10
DURATION ?= 6m
SIMULATIONS ?= 100000
FUZZTIME ?= 10s

# A shell function that runs one drill and prints its verdict, with the reasons if it failed.
ONE_DRILL = failed=0; one() { \
	began=$$(date +%s); out=$$(bin/holdfast drill "$$@" 2>&1) || failed=$$((failed + 1)); \
	printf '%4d s  ' $$(($$(date +%s) - began)); printf '%s\n' "$$out" | sed -n -E '/^[a-z-]+: /,$$p'; }
VERDICT = [ $$failed -eq 0 ] || { echo "$$failed failed" >&2; exit 1; }

PEERS = chaos/internal/peers/install
PAIRS = chaos/internal/pairs
SHIPPING = ./chaos/internal/shipping
ETCD ?= $(or $(shell command -v etcd),$(CURDIR)/bin/etcd/bin/etcd)
WEED ?= $(or $(shell command -v weed),$(CURDIR)/bin/seaweedfs/bin/weed)
COLD ?= --history-mb 5120 --duration 1m
COMPAT_FILES = grep -rl --include='*_test.go' '^//go:build compat'

.PHONY: build dist packages macos deploy-test install-test test drill drills soak simulate fuzz compat kafka-test alerts-test ui-test s3-test crowd gateway-bench growth-bench metrics-cost bench lint

build:
	CGO_ENABLED=0 $(BUILD) -ldflags '$(LDFLAGS)' -o $(BIN)/holdfast ./cmd/holdfast

dist: packages macos

# Writes an archive and a .deb for each of ARCHES into dist, with their checksums.
packages: build
	set -e; for arch in $(ARCHES); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch $(BUILD) -ldflags '-s -w $(LDFLAGS)' -o $(BIN)/linux-$$arch/holdfast ./cmd/holdfast; \
	done
	rm -f $(DIST)/holdfast_*.deb $(DIST)/holdfast_*.tar.gz
	CGO_ENABLED=0 $(GO) run -trimpath ./packaging $(BIN)/holdfast $(DIST) $(foreach arch,$(ARCHES),$(arch)=$(BIN)/linux-$(arch)/holdfast)

# Nothing is shipped for macOS, but it must compile.
macos:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(BUILD) -o /dev/null ./cmd/holdfast

test:
	$(if $(RACE),,@echo "Testing without the race detector, which needs a C compiler.")
	@$(TEST) -p 3 $(OTHERS)
	@$(TEST) -p 3 -parallel 4 $(WAITERS)
	@$(TEST) -p 2 $(DEPLOYMENTS)

drill: build
	bin/holdfast drill zone-loss

drills: build
	@$(ONE_DRILL); for name in $(DRILLS); do for run in $$(seq $(RUNS)); do one $$name; done; done; $(VERDICT)

soak: build
	@$(ONE_DRILL); for seed in $(SEEDS); do for name in $(SOAKS); do one $$name --seed $$seed --duration $(DURATION); done; done; $(VERDICT)

simulate:
	$(GO) test ./internal/decide/simulation -v -run '^TestSimulation$$' -timeout 6h -seeds $(SIMULATIONS)

# go test fuzzes one target of one package at a time.
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do \
			echo "$$target in $$(dirname $$file)"; \
			$(GO) test $$(dirname $$file) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

# Runs the tests that exist only with the build tag compat, or those of them that RUN matches. With GATEWAY=1
# their clients go through gateways.
compat:
	@$(PEERS) >/dev/null
	@export HOLDFAST_TEST_GATEWAY=$(GATEWAY) KAFKA_LIBS=$$($(PEERS) kafka) PATH=$$($(PEERS) kcat)/bin:$$PATH; failed=0; \
	for dir in $$($(COMPAT_FILES) chaos broker | xargs -n 1 dirname | sort -u | grep -v -x $(PAIRS)); do \
		tests=$$($(COMPAT_FILES) $$dir/*_test.go | xargs sed -n 's/^func \(Test[A-Za-z0-9_]*\)(t .*/\1/p' | paste -s -d '|' -); \
		run='$(value RUN)'; \
		$(GO) test -tags compat -count 1 -timeout 30m -v ./$$dir -run "$${run:-^($$tests)\$$}" || failed=$$((failed + 1)); \
	done; $(VERDICT)

# Runs the holdfast binary between real clusters, of which one or both are Apache Kafka.
kafka-test:
	@$(PEERS) kafka >/dev/null
	@$(GO) test -tags compat -count 1 -timeout 60m -v ./$(PAIRS) -run '$(value RUN)'

# Has a real Prometheus watch a deployment through its faults, and checks the alerts and the dashboard.
alerts-test:
	@tools=$$(chaos/internal/monitoring/install "$(CURDIR)/bin/prometheus") && \
		PATH=$$tools:$$PATH $(GO) test -tags alerts -count 1 -timeout 15m -v ./chaos/internal/monitoring -run '$(value RUN)'

# Watches the on-call page in Chromium, and writes screenshots of it into SHOTS.
SHOTS ?= $(BIN)/shots
ui-test:
	@$(GO) test -tags ui -count 1 -timeout 20m -v ./chaos/internal/ui -run '$(value RUN)' -shots '$(abspath $(SHOTS))'

# Tests the S3 client against SeaweedFS, and then runs the drill cold-storage on it with COLD. That takes 25 GB of disk.
s3-test: build
	@command -v $(WEED) >/dev/null || micromamba create --quiet --yes --prefix $(CURDIR)/bin/seaweedfs --override-channels --channel conda-forge seaweedfs || \
		{ echo "There is no $(WEED). conda-forge's seaweedfs has it." >&2; exit 1; }
	@$(GO) test -tags s3 -count 1 -v ./chaos/internal/seaweed -weed $(WEED)
	$(BIN)/holdfast drill cold-storage --seaweedfs $(WEED) $(COLD)

# Follows docs/deploy.md in network namespaces, as root. ETCD names the external etcd's binary.
deploy-test:
	@command -v $(ETCD) >/dev/null || micromamba create --quiet --yes --prefix $(CURDIR)/bin/etcd --override-channels --channel conda-forge etcd || \
		{ echo "There is no $(ETCD). Debian's etcd-server and conda-forge have it." >&2; exit 1; }
	@ETCD=$(ETCD) $(GO) test -tags shipping -count 1 -timeout 60m -v $(SHIPPING) -run 'TestDeployment/$(value RUN)'

# Runs a drill with the last commit's archive, and with what `go install` makes of it.
install-test:
	@$(GO) test -tags shipping -count 1 -timeout 30m -v $(SHIPPING) -run TestInstalled

# Holds a broker under thousands of badly behaved connections, and fails if it passes 1 GB or stops serving.
crowd:
	@$(GO) test ./chaos/internal/crowd -v -timeout 30m -run '^$$' -bench . -benchtime 1x

# Puts the same loads on a deployment directly and through its gateway, or those that RUN matches, and fails where a
# target is missed. It wants the machine to itself.
gateway-bench:
	@run='$(value RUN)'; $(GO) test ./chaos/internal/detour -v -timeout 30m -run '^$$' -bench "$${run:-.}" -benchtime 1x

# Runs a deployment with 1,000 and 10,000 partitions (RUN=Partitions), and with 1 GB and 10 GB of log (RUN=Log), and
# fails where a target is missed. It wants the machine to itself, and 11 GB of disk.
growth-bench:
	@run='$(value RUN)'; $(GO) test ./chaos/internal/growth -v -timeout 60m -run '^$$' -bench "$${run:-.}" -benchtime 1x

# Measures what a broker's metrics take from its throughput, and fails at 3%. It wants the machine to itself.
metrics-cost:
	@$(GO) test ./broker/internal/metrics -run '^$$' -bench Counting -benchmem
	@$(GO) test ./broker -run '^$$' -bench MetricsCost -benchtime 1x

# Measures Holdfast and its peers, or the parts that RUN matches, and rewrites the figures in docs/performance.md.
# It wants the machine to itself.
bench: build
	@$(PEERS) kafka >/dev/null
	@run='$(value RUN)'; $(GO) test ./chaos/internal/scorecard -v -timeout 3h -run '^$$' -bench "$${run:-.}" -benchtime 1x

lint:
	@command -v "$(GOLANGCI_LINT)" >/dev/null || { echo "$(GOLANGCI_LINT) is not installed; '.ci/run lint' installs and runs it." >&2; exit 1; }
	"$(GOLANGCI_LINT)" run ./...
