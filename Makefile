# Each target covers every module of go.work, and needs only Go.

LINT_VERSION := 2.12.2
GOLANGCI_LINT := $(CURDIR)/.bin/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
# A count, since Go can report the end of a duration such as 10m as a failure with no input.
FUZZTIME ?= 100000x
# A folder with redact.jsonl and logs/*.log. Tests and benchmarks run without one.
export BELAY_CORPUS ?= $(realpath ../shared/corpus)

VERSION ?= v0.1.0
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: demo test race lint fuzz bench cross matrix install-check api dist release

demo:
	go run ./examples/demo

# make lint runs all of go vet, so the tests do not run part of it again.
test:
	go test -vet=off work
	go test -vet=off -tags purego,steps ./core/internal/prefilter ./core/internal/scan ./core/redact/...
	go test -vet=off -tags binary_log ./zerologredact

# Packages with no tests are left out, since the benchmarks' peers take minutes to compile.
race:
	go test -vet=off -race $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' work)

lint: $(GOLANGCI_LINT)
	go vet work
	$(GOLANGCI_LINT) run $$(go list -m -f '{{.Dir}}/...')
	$(GOLANGCI_LINT) run --build-tags purego,binary_log,steps ./core/internal/prefilter ./zerologredact

$(GOLANGCI_LINT):
	$(if $(MICROMAMBA),$(MICROMAMBA) create -q -y -p $(dir $(@D)) -c conda-forge golangci-lint=$(LINT_VERSION) ||) \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

fuzz:
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test -tags steps -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$$(dirname $$file)" || exit; \
	done

LOGS := $(if $(BELAY_CORPUS),-logs $(BELAY_CORPUS)/logs)

bench:
	go run ./internal/bench/redact $(LOGS)
	go run -tags purego ./internal/bench/redact $(LOGS) -run 'clean|table loop'
	@for program in $(filter-out %/redact/,$(wildcard ./internal/bench/*/)); do go run $$program || exit; done

cross:
	GOARCH=arm64 go build work
	GOARCH=386 go build work
	GOOS=windows go build work

# make matrix MATRIX='-run Relay mysql pgbouncer' selects tests and entries.
matrix:
	go run ./internal/matrix $(MATRIX)

install-check:
	go test -vet=off ./internal/release -run TestInstall -install

# make api SINCE=core/v1.2.3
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
