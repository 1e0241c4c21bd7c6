CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/interlock
LINT := $(CACHE)/bin/golangci-lint
MODULES := . internal/test/alerts internal/test/chaos internal/test/clientgo bench

# Packages take turns: on two cores, one's load starves another's sessions, which last as little as 2 s.
PACKAGES_AT_ONCE ?= 1
TIMEOUT ?= 20m
GO_TEST = test -race -vet=off -p $(PACKAGES_AT_ONCE) -parallel 6 -timeout $(TIMEOUT) $(TEST_FLAGS)

STORE ?= etcd
DURATION ?= 1m
SEED ?= 0
SEEDS ?= 1

.PHONY: api test test-all setup linter lint quick sim chaos bench bench-k8s dist
.NOTPARALLEL:

## test: install what is missing, lint, and run the tests under the race detector
test: setup lint
	go $(GO_TEST) ./internal/test/stores/... ./...
	go -C internal/test/alerts $(GO_TEST) ./...
	go -C internal/test/chaos $(GO_TEST) ./...
	go -C internal/test/clientgo $(GO_TEST) ./...
	go -C bench $(GO_TEST) ./...

## test-all: also old servers, every recipe on every server, heavy loads and other systems' builds
test-all:
	scripts/check-portable.sh
	INTERLOCK_TEST_ALL=1 $(MAKE) test TIMEOUT=45m
	INTERLOCK_TEST_ALL=1 go test ./internal/test/stores/redis -run TestClosingWithManyLocks
	INTERLOCK_TEST_CURRENT_SQL=1 go $(GO_TEST) ./internal/test/stores/postgres ./internal/test/stores/mysql

## setup: install the servers that the tests need
setup:
	@scripts/install-servers.sh "$(CACHE)"

linter:
	@scripts/install-linter.sh "$(LINT)"

## lint: check formatting, vet, lint, the layers, the API and what each import links
lint: linter
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "gofmt would change:" $$unformatted; exit 1; }
	for module in $(MODULES); do \
		(cd $$module && go vet ./... && "$(LINT)" run --allow-parallel-runners ./...) || exit; \
	done
	scripts/check-imports.sh
	scripts/check-api.sh "$(CACHE)/bin"

## api: record additions to the exported API
api:
	scripts/check-api.sh "$(CACHE)/bin" record

## quick: the tests that take a minute or two in all
quick:
	go test -short ./...

## sim: replay one seed of the simulation, or run SEEDS of them
sim:
	@go run ./internal/test/sim -seed "$(SEED)" -seeds "$(SEEDS)"

## chaos: break a real cluster under load and check the history; see docs/chaos.md
chaos: setup
	go -C internal/test/chaos run ./run -out "$(CURDIR)/chaos-out" -store "$(STORE)" -duration "$(DURATION)" -seed "$(SEED)"

## bench: measure interlock beside its peers; ARGS=-help lists the flags
bench: setup
	go -C bench run . $(ARGS)

## bench-k8s: measure the election on Kubernetes beside client-go's; ARGS=-help lists the flags
bench-k8s: setup
	go -C internal/test/clientgo run ./bench $(ARGS)

## dist: build archives of the command for Linux, macOS and Windows in dist/
dist:
	scripts/dist.sh
