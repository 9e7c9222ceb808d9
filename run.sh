#!/usr/bin/env bash
# ./run.sh              install into .venv, and train on 10,000 MNIST digits
# ./run.sh test [...]   run the tests; further arguments go to pytest
# ./run.sh ARGUMENTS    run `csagan ARGUMENTS`
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv
python=$venv/bin/python
version=$(<"$root/.python-version")

has_required_version() {
    [[ $("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) == "$version" ]]
}

make_venv() {
    local uv_python
    uv_python=$(uv python find --system "$version" 2>/dev/null || true)
    for candidate in ${PYTHON:+"$PYTHON"} "python$version" python3 python ${uv_python:+"$uv_python"}; do
        # A pyenv shim runs only the selected version.
        if PYENV_VERSION=$version has_required_version "$candidate"; then
            PYENV_VERSION=$version "$candidate" -m venv --clear "$venv"
            return
        fi
    done
    echo "Error: Python $version is required, since TensorFlow has no build for a later version." \
        "Install it from python.org, or with \`uv python install $version\` or" \
        "\`pyenv install $version\`. If it is not on PATH, set PYTHON to its path." >&2
    exit 2
}

# install NAME PIP_ARGUMENTS...: a stamp, written last, says that these exact files are installed.
install() {
    local stamp=$venv/installed-$1 expected
    shift
    expected=$({ echo "$root $*"; cat "$root"/requirements*.txt "$root/setup.cfg"; } | cksum)
    [[ $(cat "$stamp" 2>/dev/null) == "$expected" ]] && return
    echo "Installing into $venv ..." >&2
    "$python" -m pip install --quiet --disable-pip-version-check "$@" >&2
    echo "$expected" >"$stamp"
}

# Without its stamp the environment is half made, and pip can't tell which packages are whole.
if [[ ! -f $venv/installed-product || ! -f $venv/bin/csagan ]] || ! has_required_version "$python"; then
    make_venv
fi
extra=$("$python" -I "$root/csagan_tf/utils/cuda.py")
install product -r "$root/requirements.txt" -e "$root${extra:+[$extra]}"

if [[ $# -eq 0 ]]; then
    exec "$python" -m csagan_tf.main train --dataset=mnist_small --preset=fast --run_dir=runs/quickstart
elif [[ $1 == test ]]; then
    install tests -r "$root/requirements-test.txt"
    cd "$root"
    exec "$python" -m pytest "${@:2}"
fi
exec "$python" -m csagan_tf.main "$@"
