#!/bin/sh
# Usage: install-servers.sh CACHE_DIR
# Installs the programs that the tests run, if they are missing. It leaves no
# service running: the tests start their own servers.
set -eu
cache=$1

# Tests skip what is missing, unless servers are required.
unavailable() {
	if [ -n "${CI:-}${INTERLOCK_REQUIRE_SERVERS:-}" ]; then
		echo "error: $*" >&2
		exit 1
	fi
	echo "Some tests will be skipped: $*" >&2
}

has() { command -v "$1" >/dev/null; }

exists() { [ -e "$1" ]; }

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing_packages() {
	exists /usr/share/java/zookeeper.jar || echo zookeeper
	exists /usr/share/java/netty-handler.jar || echo libnetty-java
	exists /usr/share/java/curator-recipes.jar || echo libcurator-recipes-java
	has javac || echo default-jdk-headless
	has etcd || echo etcd-server
	has etcdctl || echo etcd-client
	has redis-server || echo redis-server
	has redis-sentinel || echo redis-sentinel
	exists /usr/lib/postgresql/*/bin/postgres || has postgres || echo postgresql
	has pgbouncer || echo pgbouncer
	has mariadbd || echo mariadb-server
	exists /usr/lib/galera/libgalera_smm.so || echo galera-4
	has promtool || echo prometheus
	has tmux || echo tmux
	exists /usr/lib/*/faketime/libfaketimeMT.so.1 || echo libfaketime
}

# Debian starts a service as it installs it, unless this policy says not to.
forbid_services() {
	policy=/usr/sbin/policy-rc.d
	exists $policy && return
	trap 'as_root rm -f $policy' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null && as_root chmod +x $policy
}

# Only services that were installed just now are stopped and kept out of the next boot.
disable_services() {
	exists /run/systemd/system || return 0
	for package; do
		case $package in
		etcd-server | mariadb-server) as_root systemctl disable --now "${package%-server}" ;;
		redis-server | redis-sentinel | postgresql | pgbouncer | prometheus) as_root systemctl disable --now "$package" ;;
		esac
	done
}

apt_install() {
	echo "Installing with apt-get: $*"
	forbid_services || return
	as_root apt-get -qq update || echo "apt-get update failed; trying the package lists at hand" >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 \
		--no-install-recommends install "$@" >/dev/null || return
	disable_services "$@"
}

install_packages() {
	[ $# -gt 0 ] || return 0
	if ! has apt-get; then
		unavailable "without apt-get, install your system's equivalents of: $*"
	elif ! apt_install "$@"; then
		unavailable "as root, run: apt-get install $*"
	fi
}

# conda_client prints the name of a program that can install conda-forge's packages.
conda_client() {
	for client in micromamba mamba conda; do
		has $client && echo $client && return
	done
	apt-cache show micromamba >/dev/null 2>&1 && (apt_install micromamba >&2) && echo micromamba
}

# from_conda FOLDER PROGRAM PACKAGE...: provides CACHE_DIR/FOLDER/bin/PROGRAM, for testserver.FromConda.
from_conda() {
	folder=$cache/$1 program=$2
	shift 2
	exists "$folder/bin/$program" && return
	if ! client=$(conda_client); then
		unavailable "to get $program from conda-forge, install micromamba, mamba or conda (https://mamba.readthedocs.io)"
		return
	fi
	echo "Installing $* from conda-forge into $folder"
	rm -rf "$folder" # what an interrupted run left
	"$client" create -q -y -p "$folder" --override-channels -c conda-forge "$@" >/dev/null ||
		unavailable "$client could not install $* from conda-forge"
}

# The servers that are newer than Debian's, which only make test-all runs.
install_current_servers() {
	from_conda redis redis-server 'redis-server=8'
	from_conda valkey valkey-server 'valkey-server=9'
	(
		# Root's tests run these as nobody, who cannot enter root's home.
		[ "$(id -u)" != 0 ] || cache=/var/cache/interlock
		from_conda postgresql initdb 'postgresql=18'
		from_conda mysql mysqld 'mysql-server=8.4'
	)
}

PATH=$PATH:/usr/sbin
# shellcheck disable=SC2046 # one argument per package
install_packages $(missing_packages)
has consul || from_conda consul consul consul
has kube-apiserver || from_conda kubernetes kube-apiserver kubernetes-server
[ -z "${INTERLOCK_TEST_ALL:-}" ] || install_current_servers
