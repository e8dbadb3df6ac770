#!/usr/bin/env bash
# Builds the release archive, and prints its path.
#
#   scripts/release.sh [FOLDER [BINARY]]
#
# The archive goes to FOLDER, by default target/dist. With BINARY, it holds that and nothing is built.
set -euo pipefail
umask 022

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
folder=${1:-${CARGO_TARGET_DIR:-$checkout/target}/dist}
binary=${2:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The binary holds the code of its dependencies, whose licences ask that their notices go with it.
copy_third_party_licences() {
    local name version sources
    mkdir "$1"
    # A few packages have no file of their own, so the list names each one's licence and home.
    cargo tree --quiet --color never --locked --manifest-path "$checkout/Cargo.toml" \
        --edges normal,no-proc-macro --prefix none --format '{p} {l} {r}' |
        sed -e '/^heap-hunt/d' -e 's/ (\*)$//' | sort -u >"$1/LIST"
    while read -r name version _; do
        name=$name-${version#v}
        sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name")
        mkdir "$1/$name"
        (cd "${sources[0]}" && find . -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' \) \
            -exec cp --no-preserve=mode --parents -t "$1/$name" {} +)
    done <"$1/LIST"
}

if [[ -z $binary ]]; then
    # cargo warns that this folder is not on the PATH, unless it is.
    PATH=$PATH:$work/built/bin cargo install --locked --no-track --path "$checkout" --root "$work/built" >&2
    binary=$work/built/bin/hunt
fi

version=$("$binary" --version)
name=${version/ /-}-x86_64-linux
root=$work/$name
manual=$root/share/doc/hunt
mkdir -p "$root/bin" "$manual" "$folder"

# The symbols stay, so that a backtrace in a bug report has names.
strip --strip-debug -o "$root/bin/hunt" "$binary"
"$root/bin/hunt" --internal-write-share "$root/share"
cp -r --no-preserve=mode "$checkout"/{README.md,CHANGELOG.md,LICENSE*,docs} "$manual"
copy_third_party_licences "$manual/third-party"
"$checkout/scripts/pack-extension.sh" "$root/share/hunt/hunt.vsix"

tar --create --gzip --file - --directory "$work" --sort=name --owner=0 --group=0 --numeric-owner "$name" \
    >"$work/archive"
mv "$work/archive" "$folder/$name.tar.gz"
echo "$folder/$name.tar.gz"
