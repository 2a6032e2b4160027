#!/bin/sh
# Creates .venv with the Python that .python-version names. Where there is none, uv finds or downloads one.
cd "$(dirname "$0")/.." || exit
version=$(tr -d ' \r\n' < .python-version)

create_with() {
    "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2> /dev/null &&
        "$1" -m venv --clear .venv
}

create_with_uv() {
    scratch=$(mktemp -d) || return
    trap 'rm -rf "$scratch"' EXIT
    # Outside the checkout, since pyenv's python3 refuses to run beside a .python-version that it lacks.
    uv=$(command -v uv) || {
        (cd "$scratch" && python3 -m venv . && bin/pip install --quiet uv) && uv=$scratch/bin/uv
    } || return
    "$uv" venv --quiet --no-project --clear --seed --python "$version" .venv
}

for python in "$PYTHON" "python$version" python3; do
    create_with "$python" && exit
done
echo "Getting Python $version through uv." >&2
create_with_uv > /dev/null 2>&1 && exit
echo "Python $version is needed and uv could not get it: install it from python.org, or run make PYTHON=/path/to/python$version" >&2
exit 1
