#!/usr/bin/env bash
# What `make dist` runs. Each argument is a platform, such as linux/amd64 or darwin/arm64.
set -euo pipefail
cd "$(dirname "$0")/.."

: "${VERSION:?is unknown outside a git checkout; run make dist VERSION=1.2.3}"
: "${1:?name a platform, as in make dist PLATFORMS=linux/amd64}"
export VERSION=${VERSION#v}
# With this, the packages of one commit are the same bytes each time.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

binary_for() {
	local suffix=
	[[ $1 != windows/* ]] || suffix=.exe
	echo "dist/trestle-${1/\//-}$suffix"
}

build() {
	local os=${1%/*} arch=${1#*/}
	echo "building $(binary_for "$1")"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$(binary_for "$1")" \
		-ldflags "-s -w -X github.com/trestle-mq/trestle/internal/version.stamped=$VERSION" ./cmd/trestle
}

# The licences of Go and of the modules in the binaries ask to be passed on with them.
third_party_licences() {
	local module
	licences_in Go "$(go env GOROOT)"
	for module in $(go version -m dist/trestle-* | awk '$1 == "dep" { print $2 }' | sort -u); do
		licences_in "$module" "$(go list -m -f '{{.Dir}}' "$module")"
	done
}

licences_in() {
	printf '\n==== %s ====\n\n' "$1"
	find "$2/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
}

package() {
	local arch=${1#*/} packager
	for packager in deb rpm; do
		ARCH=$arch BINARY=$(binary_for "$1") $NFPM package --config packaging/nfpm.yaml --packager $packager --target dist/
	done
}

rm -rf dist
for platform; do
	build "$platform"
done
cp LICENSE dist/
third_party_licences >dist/THIRD-PARTY-LICENSES
for platform; do
	[[ $platform != linux/* ]] || package "$platform"
done
cd dist
sums=$(sha256sum -- * 2>/dev/null || shasum -a 256 -- *)
echo "$sums" >SHA256SUMS
