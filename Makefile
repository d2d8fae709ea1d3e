# build, test and drill need only Go and make.

GO ?= go
GOLANGCI_LINT ?= golangci-lint

# The race detector needs cgo, and so a C compiler. `make test RACE=` turns it off.
RACE ?= $(shell command -v $(firstword $(shell $(GO) env CC)) >/dev/null 2>&1 && echo -race)
TEST = CGO_ENABLED=$(if $(RACE),1,0) $(GO) test $(RACE)

# These start whole deployments as processes, so they run last, and one at a time.
DEPLOYMENTS = ./chaos/... ./cmd/...
OTHERS = $(filter-out $(shell $(GO) list -e $(DEPLOYMENTS)),$(shell $(GO) list -e ./...))

.PHONY: build test drill lint

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/holdfast ./cmd/holdfast

test:
	$(if $(RACE),,@echo "Testing without the race detector, which needs a C compiler.")
	@$(TEST) $(OTHERS)
	@$(TEST) -p 1 $(DEPLOYMENTS)

drill: build
	bin/holdfast drill zone-loss

lint:
	@command -v "$(GOLANGCI_LINT)" >/dev/null || { echo "$(GOLANGCI_LINT) is not installed; '.ci/run lint' installs and runs it." >&2; exit 1; }
	"$(GOLANGCI_LINT)" run ./...
