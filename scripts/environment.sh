# Sourced by the other scripts: moves to the project's root, and gives them their set-up. None of it needs root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
base_python=${PYTHON:-$(command -v "python$(<.python-version)" || echo python3)}
doctest_folder=$PWD/build/doctest

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }
fail() { printf 'error: %s\n' "$1" >&2 && exit 1; }

# Whether the C++ compiler builds a program that includes the header $1, given any further options.
compiles() {
  mkdir -p build
  printf '#include <%s>\nint main() {}\n' "$1" | ${CXX:-c++} -std=c++20 -x c++ - -o build/probe "${@:2}" 2>/dev/null
}

# Stops at once if something that pip cannot install is missing.
require_tools() {
  [[ ! -x .venv/bin/pip ]] || base_python=.venv/bin/python
  "$base_python" -c 'import sys; sys.exit(sys.version_info < (3, 14))' ||
    fail "pyrnn needs Python 3.14 or later; set PYTHON to one"
  [[ -x .venv/bin/pip ]] || "$base_python" -c 'import ensurepip' ||
    fail "$base_python cannot make environments (Debian: python3-venv)"
  compiles span || fail "pyrnn needs a C++20 compiler (Debian: g++); set CXX to one"
  compiles Python.h -I"$("$base_python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" ||
    fail "the headers of $base_python are missing (Debian: python3-dev)"
}

# Activates .venv, making it if need be. Build tools that stay there, unlike pip's temporary ones, let a second run
# compile only what has changed.
install_build_tools() {
  [[ -x .venv/bin/pip ]] || "$base_python" -m venv .venv
  source .venv/bin/activate
  export PIP_DISABLE_PIP_VERSION_CHECK=1
  pip install --quiet --upgrade --no-compile scikit-build-core pybind11 Cython numpy cmake ninja
}

# Installs the project into .venv, editable, with the extra named $1.
install_project() {
  step "Installing pyrnn[$1] into .venv"
  pip install --quiet --no-compile --no-build-isolation --config-settings 'build-dir=build/{wheel_tag}' --editable ".[$1]"
}

# Each doctest_from function works in an empty folder, and leaves the header there as doctest/doctest.h.
doctest_from_system() {
  local header
  header=$(echo '#include <doctest/doctest.h>' | ${CXX:-c++} ${CXXFLAGS:-} -x c++ -M - | grep -o '[^ ]*/doctest\.h') &&
    mkdir doctest && cp "$header" doctest
}

doctest_from_apt() {
  # The system's package lists may be absent or stale, and only root can update those, so apt gets lists of its own.
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  mkdir -p lists/partial cache
  "${apt[@]}" update || true  # one unreachable source need not be the one with doctest
  "${apt[@]}" download doctest-dev && dpkg-deb --extract doctest-dev_*.deb . && mv usr/include/doctest .
}

doctest_from_github() {
  git clone --quiet --depth 1 --branch v2.4.12 https://github.com/doctest/doctest.git clone && mv clone/doctest .
}

# Puts the header of doctest, the C++ tests' framework, under $doctest_folder. Its makers publish nothing on PyPI.
fetch_doctest() {
  local source scratch=$doctest_folder/scratch log=$doctest_folder/fetch.log
  for source in system apt github; do
    [[ ! -e $doctest_folder/doctest/doctest.h ]] || return 0
    mkdir -p "$scratch"
    (cd "$scratch" && "doctest_from_$source" && mv doctest ..) >>"$log" 2>&1 || true
    rm -rf "$scratch"
  done
  [[ -e $doctest_folder/doctest/doctest.h ]] || fail "doctest is not installed, and neither apt nor GitHub gave it (see $log).
Install it, or put its header at $doctest_folder/doctest/doctest.h"
}

# All that the C++ tests need. It comes first, because it can fail quickly.
set_up_cpp_tests() {
  step "Looking for the compiler, its sanitizers and doctest"
  require_tools
  compiles span -fsanitize=address,undefined ||
    fail "the compiler's sanitizer libraries are missing (Debian: they come with g++; for Clang, libclang-rt-dev)"
  fetch_doctest
  install_build_tools
}

set_up_python_tests() {
  install_project test
  # Only its data sets are read, and what it depends on would hold back NumPy, pandas and scikit-learn.
  pip install --quiet --no-compile --no-deps sktime scikit-base
}
