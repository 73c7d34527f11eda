# Each target covers every module of go.work, and needs only Go.

LINT_VERSION := 2.12.2
GOLANGCI_LINT := $(CURDIR)/.bin/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
# The linter's cache holds findings with their absolute paths. If two checkouts shared it, one would
# be given the other's findings, and its //nolint comments would not match them.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.bin/lint-cache
# A count, since Go can report the end of a duration such as 10m as a failure with no input.
FUZZTIME ?= 100000x
# A folder with redact.jsonl and logs/*.log. Tests and benchmarks run without one.
export BELAY_CORPUS ?= $(realpath ../shared/corpus)

VERSION ?= v0.1.0
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# The oldest release. Programs written against it must keep compiling.
SINCE ?= 6bbbf98
NEXT_GO := go1.27.3

# The packages that have tests, outside the benchmarks' module, whose peers take minutes to compile.
MODULES = $(filter-out %/internal/bench/...,$(shell go list -m -f '{{.Dir}}/...'))
TESTED = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' $(MODULES))

# These suites need large libraries of other people's, or build programs, and so are slow to compile.
# Those in the first list have concurrency for the race detector to check.
SLOW_RACED := %/crashtests %/ormtests %/stacktests
SLOW := $(SLOW_RACED) %/commandtests %/compattests %/librarytests %/recipetests %/release %/stripetests %/tutorialtests
QUICK = $(filter-out $(SLOW),$(TESTED))

# make lint runs all of go vet, so the tests do not run part of it again. Many tests wait for
# leases and servers, so several packages run at once even on two cores. By default, the compiler
# spends a quarter of its time collecting garbage, and the C compiler most of a minute optimising SQLite.
TEST := GOGC=400 CGO_CFLAGS=-O0 go test -vet=off -p 4

.PHONY: demo test test-slow race test-next-go cover matrix lint tidy fuzz bench cross install-check api dist release

demo:
	go run ./examples/demo

test:
	@$(TEST) -short $(QUICK)
	$(TEST) -tags purego,steps ./core/internal/prefilter ./core/internal/scan ./core/redact/...
	$(TEST) -tags binary_log ./zerologredact

# The store's suite runs again by itself, with the tests that -short leaves out.
test-slow:
	@$(TEST) $(filter $(SLOW),$(TESTED))
	$(TEST) ./internal/storetests

# The detector makes the tests so much slower that more packages at once could starve a lease.
race:
	@$(TEST) -race -short -p 2 $(QUICK) $(filter $(SLOW_RACED),$(TESTED))

# Redaction depends on how encoding/json and log/slog behave, which differs between releases of Go.
test-next-go:
	GOTOOLCHAIN=$(NEXT_GO) go test -vet=off ./core/redact/... ./slogredact ./zapredact ./zerologredact \
		./core/internal/jsonbytes ./core/internal/typeplan ./core/internal/protodebug ./internal/redacttests

# The first table counts only the tests inside core. The second adds the adapters' tests and
# the suites that have drivers and brokers.
COVER := $(CURDIR)/.cover
ROOT := github.com/belay/belay
COVERED = $(filter-out $(ROOT)/internal/% $(ROOT)/examples/%,$(shell go list $(MODULES)))
cover:
	@rm -rf $(COVER)
	@mkdir -p $(COVER)/core $(COVER)/rest
	@for part in core rest; do \
		if [ $$part = core ]; then packages='$(filter $(ROOT)/core/%,$(TESTED))'; else packages='$(filter-out $(ROOT)/core/%,$(TESTED))'; fi; \
		$(TEST) -short -coverpkg "$$(echo $(COVERED) | tr ' ' ,)" $$packages -args -test.gocoverdir=$(COVER)/$$part > $(COVER)/$$part.log 2>&1 \
			|| { cut -c 1-200 $(COVER)/$$part.log; exit 1; }; \
	done
	@echo '== from the tests inside core'
	@go tool covdata percent -i $(COVER)/core
	@echo '== from all tests'
	@go tool covdata percent -i $(COVER)/core,$(COVER)/rest

lint: $(GOLANGCI_LINT)
	go vet work
	$(GOLANGCI_LINT) run $$(go list -m -f '{{.Dir}}/...')
	$(GOLANGCI_LINT) run --build-tags purego,binary_log,steps ./core/internal/prefilter ./zerologredact

$(GOLANGCI_LINT):
	$(if $(MICROMAMBA),$(MICROMAMBA) create -q -y -p $(dir $(@D)) -c conda-forge golangci-lint=$(LINT_VERSION) ||) \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

tidy:
	go run ./internal/release tidy

fuzz:
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test -tags steps -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$$(dirname $$file)" || exit; \
	done

LOGS := $(if $(BELAY_CORPUS),-logs $(BELAY_CORPUS)/logs)

bench:
	go run ./internal/bench/redact $(LOGS)
	go run -tags purego ./internal/bench/redact $(LOGS) -run 'table loop'
	go run -tags purego ./internal/bench/loggers -run clean
	go run ./internal/bench/loggers -chart docs/loggers.svg
	go run ./internal/bench/detect $(LOGS)
	@for program in $(filter-out %/redact/ %/loggers/ %/detect/,$(wildcard ./internal/bench/*/)); do go run $$program || exit; done

cross:
	GOARCH=arm64 go build work
	GOARCH=386 go build work
	GOOS=windows go build work

# make matrix MATRIX='-run Relay mysql pgbouncer' selects tests and entries.
matrix:
	go run ./internal/matrix $(MATRIX)

install-check:
	go test -vet=off ./internal/release -run TestInstall -install -timeout 20m

# To compare with a later release: make api SINCE=core/v1.2.3
api:
	go run ./internal/release api $(SINCE)

dist:
	rm -rf dist
	go run ./internal/release dist $(VERSION) dist/proxy
	@for platform in $(PLATFORMS); do \
		echo "dist/bin/$$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} \
			go build -trimpath -ldflags '-s -X main.release=$(VERSION)' -o dist/bin/$$platform/ ./cmd/belay || exit; \
	done

release:
	go run ./internal/release tag $(VERSION)
