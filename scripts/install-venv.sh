#!/bin/sh
# Installs the project into .venv, creating it if necessary. Arguments are passed to pip install.
# PYTHON selects the interpreter. A failed first installation leaves no .venv behind.
set -eu

expected_version=$(cat .python-version)

# Prints MAJOR.MINOR, or nothing if the interpreter $1 does not run (such as an inactive pyenv shim).
get_version() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true
}

is_supported_version() {
    [ -n "$1" ] && [ "${1%.*}" -eq "${expected_version%.*}" ] && [ "${1#*.}" -ge "${expected_version#*.}" ]
}

# Prints an interpreter of the expected version, else the default one.
find_interpreter() {
    uv_python=$(uv python find --system "$expected_version" 2>/dev/null || true)
    for candidate in "python$expected_version" "$uv_python"; do
        if [ "$(get_version "$candidate")" = "$expected_version" ]; then
            echo "$candidate"
            return
        fi
    done
    echo python3
}

exit_with_python_advice() {
    cat >&2 <<ADVICE
markov-bot needs Python $expected_version: $1.
Install it beside your current Python in one of these ways, then run make again:
  uv python install $expected_version    (uv: https://docs.astral.sh/uv/)
  your system's python$expected_version package, or https://www.python.org/downloads/
If it is not on PATH, run: make PYTHON=/path/to/python$expected_version
ADVICE
    exit 1
}

# .venv/installed, which make creates, marks an environment whose installation once completed.
venv_version=
if [ -e .venv/installed ]; then
    venv_version=$(get_version .venv/bin/python)
fi

if [ -z "${PYTHON:-}" ] && [ "$venv_version" = "$expected_version" ]; then
    interpreter=.venv/bin/python
else
    interpreter=${PYTHON:-$(find_interpreter)}
fi
version=$(get_version "$interpreter")
is_supported_version "$version" || exit_with_python_advice "$interpreter is ${version:-not available}"

if [ "$version" != "$venv_version" ]; then
    trap 'rm -rf .venv' EXIT
    trap 'exit 130' INT TERM
    echo "Creating .venv with Python $version." >&2
    "$interpreter" -m venv --clear .venv
fi

set -- --quiet --disable-pip-version-check --constraint constraints.txt --editable . "$@"
if [ "$version" = "$expected_version" ]; then
    .venv/bin/python -m pip install "$@"
else
    # A newer Python works where every dependency has a wheel. A source build would need Rust or C.
    echo "This is not Python $expected_version, so only prebuilt packages (wheels) are tried." >&2
    .venv/bin/python -m pip install --only-binary :all: "$@" ||
        exit_with_python_advice "pip found no Python $version wheel of a dependency, such as orjson or sqlcipher3"
fi
trap - EXIT
