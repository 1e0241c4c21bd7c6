#!/bin/sh
# Checks that a program links the client of the store it uses, and no other.
set -eu
cd "$(dirname "$0")/.."

# Each driver, with a pattern for the packages that only it may bring in.
clients='zookeeper ^github.com/go-zookeeper/
etcd ^go.etcd.io/|^google.golang.org/grpc
redis ^github.com/redis/
consul ^github.com/hashicorp/
kubernetes ^k8s.io/|^sigs.k8s.io/
postgres ^github.com/jackc/
mysql ^github.com/go-sql-driver/'
never='^k8s.io/client-go/(kubernetes|tools/leaderelection)|^k8s.io/api/|^go.etcd.io/etcd/server/|^go.opentelemetry.io/otel/sdk|/internal/(test/|embedded)'

status=0

# check DRIVER GO_LIST_ARGS...
check() {
	own=$1
	shift
	forbidden=$(echo "$clients" | awk -v own="$own" '$1 != own { printf "%s|", $2 }')$never
	linked=$(go list -deps "$@")
	if found=$(echo "$linked" | grep -E "$forbidden"); then
		printf '%s must not link:\n%s\n' "$*" "$(echo "$found" | head -n 5)" >&2
		status=1
	fi
}

# check_all GO_LIST_FLAGS...
check_all() {
	check none "$@" ./coord ./coord/memory ./mutex ./rwmutex ./semaphore ./multilock ./leader ./barrier ./countdown ./group ./shard ./once ./cron
	for driver in $(echo "$clients" | cut -d ' ' -f 1); do
		check "$driver" "$@" ./mutex "./coord/$driver"
	done
}

check_all

# The command shows what the public API can do. Only serve needs more: the embedded server.
if found=$(go list -f '{{join .Imports "\n"}}' ./cmd/... | grep '/interlock/internal/' | grep -vE '/cmd/interlock/internal/|/internal/embedded$'); then
	printf 'the command must use the public API, not:\n%s\n' "$found" >&2
	status=1
fi

# may_import PACKAGE ALLOWED: in the engine, imports run one way.
may_import() {
	if found=$(go list -f '{{join .Imports "\n"}}' "./internal/engine/$1" | sed -n 's|.*/interlock/internal/engine/||p' | grep -vxE "$2"); then
		printf 'internal/engine/%s must not import:\n%s\n' "$1" "$found" >&2
		status=1
	fi
}
may_import errs ''
may_import entry ''
may_import queue 'entry|errs'
may_import telemetry 'entry|errs'
may_import session 'entry|errs|queue|telemetry'
may_import record 'errs|session'
may_import hold 'entry|errs|telemetry'

# A run can be replayed only if these have no goroutine, lock, clock or I/O.
if grep -nE '^\s*go |"(sync|context|os|net|math/rand)[/"]|time\.(Now|Since|Until|After|Sleep|New)' --exclude='*_test.go' internal/engine/entry/*.go internal/engine/queue/*.go >&2; then
	echo 'internal/engine/entry and queue must stay pure' >&2
	status=1
fi

# What the tests of an imported package import ends up in the user's go.sum.
never='^go.etcd.io/etcd/server/'
check_all -test
exit $status
