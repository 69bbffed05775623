#!/usr/bin/env bash
# Builds each peer whose toolchain is on PATH into OUTDIR/<peer>, unless that is newer than its sources.
# Intermediate files go to OUTDIR/.build; nothing is written beside the sources.
# Exits 1 if a peer whose toolchain was found fails to build.
# shellcheck disable=SC2034,SC2317 # the loop at the end reaches each peer's variable and functions by name
set -u
[[ $# == 1 ]] || { echo "usage: $0 OUTDIR" >&2; exit 2; }
src=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1/.build" && out=$(cd "$1" && pwd) && cd "$out/.build" || exit 1

have() { command -v "$1" >/dev/null; }

needs_go="Go 1.24 or later and gcc (conda-forge: go-nocgo; Debian 13: golang-go; Debian: gcc)"
found_go() { have go && have gcc && [[ $(go env GOVERSION) =~ ^go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 24)); }
build_go() { CGO_ENABLED=1 CC=gcc GOCACHE=$PWD/go go build -o "$out/go" "$src"/go/*.go; }

needs_ghc="GHC 9.0 or later (Debian: ghc)"
found_ghc() { have ghc; }
build_ghc() { ghc -v0 -O2 -Wall -threaded -rtsopts -outputdir ghc -o "$out/ghc" "$src/ghc/Main.hs"; }

needs_tokio="cargo and Tokio (Debian: cargo librust-tokio-dev; conda-forge: rust)"
found_tokio() { have cargo; }
build_tokio() {
    # Debian's packaged crates are used, offline, when installed; otherwise cargo fetches them.
    local crate flags=()
    crate=$(dpkg -L librust-tokio-dev 2>/dev/null | grep -m1 '/tokio-[0-9][^/]*$') &&
        flags=(--offline --config 'source.crates-io.replace-with="debian"'
               --config "source.debian.directory=\"${crate%/*}\"")
    # Cargo writes its lock file beside the manifest, so it works on a copy.
    mkdir -p tokio && cp -R --no-preserve=mode "$src/tokio/Cargo.toml" "$src/tokio/src" tokio/ &&
        cargo build --quiet --release "${flags[@]}" --manifest-path tokio/Cargo.toml --target-dir tokio/target &&
        cp tokio/target/release/peer-tokio "$out/tokio"
}

needs_boost="g++ and Boost.Fiber (Debian: g++ libboost-fiber-dev)"
found_boost() { have g++ && g++ -E -x c++ - <<<'#include <boost/fiber/fiber.hpp>' &>/dev/null; }
build_boost() {
    g++ -std=c++17 -O3 -DNDEBUG -Wall -Wextra -pthread -o "$out/boost" "$src/boost/main.cpp" \
        -Wl,-Bstatic -lboost_fiber -lboost_context -Wl,-Bdynamic
}

status=0
for peer in go ghc tokio boost; do
    needs=needs_$peer
    [[ -x $out/$peer && -z $(find "$src/$peer" -type f -newer "$out/$peer") ]] && continue
    rm -f "$out/$peer"
    if ! "found_$peer"; then
        echo "skipped $peer: needs ${!needs}" >&2
    elif "build_$peer"; then
        echo "built $peer" >&2
    else
        echo "FAILED $peer: needs ${!needs}" >&2
        status=1
    fi
done
exit $status
