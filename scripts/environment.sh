# Sourced by the other scripts: moves to the project's root, and gives them `step` and `install_project`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# Activates .venv, making it if need be, and installs the project there, editable, with the extra named $1.
install_project() {
  step "Installing pyrnn[$1] into .venv"
  if [[ ! -x .venv/bin/pip ]]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit("pyrnn needs Python 3.10 or later" if sys.version_info < (3, 10) else 0)'
    "${PYTHON:-python3}" -m venv .venv
  fi
  source .venv/bin/activate
  export PIP_DISABLE_PIP_VERSION_CHECK=1
  # Build tools that stay in .venv, unlike pip's temporary ones, let a second run compile only what has changed.
  pip install --quiet 'pip>=23.1' 'scikit-build-core>=0.11' 'pybind11>=3.0' 'Cython>=3.1' 'numpy>=2' cmake ninja
  pip install --quiet --no-compile --no-build-isolation --config-settings 'build-dir=build/{wheel_tag}' --editable ".[$1]"
}
