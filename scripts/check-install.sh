#!/usr/bin/env bash
# Installs hunt in each way that the manual gives, and has each binary find a bug outside the checkout.
#
#   scripts/check-install.sh [git] [path] [archive] [package]
#
# Without a name it checks all four. Each may take a build, so this is run before a release and not by CI.
# All share CARGO_TARGET_DIR, by default the checkout's target folder.
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
export CARGO_TARGET_DIR
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "check-install: $*" >&2
    exit 1
}

expect() {
    local wanted=$1 output
    shift
    output=$("$@") || fail "\`$*\` failed"
    [[ $output == *"$wanted"* ]] || fail "\`$*\` printed no '$wanted':"$'\n'"$output"
}

# Presses q once the first screen has been drawn.
replay_on_a_terminal() {
    : >screen
    # shellcheck disable=SC2094 # The screen is read while it is written.
    {
        timeout 60 sh -c 'until grep -q quit screen; do sleep 0.1; done'
        printf q
    } | TERM=xterm timeout 90 script -qec 'stty rows 24 cols 80; hunt replay' /dev/null >screen && cat screen
}

# Takes the folder that holds bin/hunt.
do_the_main_job() (
    [[ -x $1/bin/hunt ]] || fail "there is no $1/bin/hunt"
    PATH=$1/bin:$PATH
    cd "$(mktemp -d "$work/elsewhere.XXXXXX")"
    cp "$checkout/src/demo.c" app.c
    cc -g app.c -o app
    status=0
    hunt record -o app.hunt ./app 2>verdict || status=$?
    ((status == 134)) || fail "hunt record exited with $status: $(<verdict)"
    rm app app.c
    expect 'overflow at app.c:13' hunt report
    expect '"overflow",13' hunt query app.hunt 'SELECT kind, line FROM findings' --format csv
    expect 'app.c:13' replay_on_a_terminal
    expect 'overflow at demo.c:13' hunt demo
)

check_git() {
    # cargo takes whatever the target folder holds to be a build of the commit, so that has to be so.
    [[ -z $(git status --porcelain) ]] || fail "commit first: the git check installs the last commit"
    cargo build --release --locked
    cargo install --locked --git "file://$checkout" heap-hunt --root "$work/git"
    do_the_main_job "$work/git"
}

check_path() {
    cargo install --path . --root "$work/path"
    do_the_main_job "$work/path"
}

check_archive() {
    local archive
    archive=$(scripts/release.sh)
    mkdir "$work/archive"
    tar -xzf "$archive" -C "$work/archive" --strip-components=1
    do_the_main_job "$work/archive"
}

check_package() {
    cargo package --workspace --exclude heap-hunt-test-support --locked --allow-dirty
}

cd "$checkout"
(($#)) || set -- git path archive package
for way; do
    [[ $(type -t "check_$way") == function ]] || fail "there is no check '$way'"
    "check_$way"
    echo "check-install: $way is good"
done
