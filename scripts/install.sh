# shellcheck shell=bash
# Sourced by the other scripts: installs the programs that they need and this machine lacks.

# Debian puts haproxy in /usr/sbin, which only root has on its PATH.
export PATH="$PATH:/usr/sbin"

say() {
  echo "$*" >&2
}

die() {
  say "$@"
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    has sudo || die "Installing them needs root, and there is no sudo here. Install them as root, then run this again."
    sudo "$@"
  fi
}

# package_of MANAGER PROGRAM
package_of() {
  case "$1 $2" in
    "apt cc") echo build-essential ;;
    "apt chromedriver") echo chromium-driver ;;
    "apt luacheck") echo lua-check ;;
    "apt promtool" | "brew promtool") echo prometheus ;;
    "apt protoc") echo protobuf-compiler ;;
    "brew cc") echo gcc ;;
    "brew faketime") echo libfaketime ;;
    "brew npm") echo node ;;
    "brew protoc") echo protobuf ;;
    "brew redis-server") echo redis ;;
    *) echo "$2" ;;
  esac
}

install_with_apt() {
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
  # Debian starts a server as it installs it. Weir and its tests start their own.
  [ -d /run/systemd/system ] || return 0
  local package
  for package in "$@"; do
    if systemctl is-enabled --quiet "$package.service" 2>/dev/null; then
      say "Switching off the $package service that the package started."
      as_root systemctl disable --now "$package.service"
    fi
  done
}

install_with_brew() {
  brew install "$@"
}

# need PROGRAM...
need() {
  local program manager missing=() packages=()
  for program in "$@"; do
    has "$program" || missing+=("$program")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  if has apt-get; then
    manager=apt
  elif has brew; then
    manager=brew
  else
    die "Missing: ${missing[*]}. There is neither apt nor Homebrew here: install them, then run this again."
  fi
  for program in "${missing[@]}"; do
    packages+=("$(package_of "$manager" "$program")")
  done
  say "Missing: ${missing[*]}. Installing with $manager: ${packages[*]}"
  "install_with_$manager" "${packages[@]}"
}

need_redis() {
  need redis-server
  local version
  version=$(redis-server --version | sed 's/.* v=\([0-9.]*\).*/\1/')
  [ "${version%%.*}" -ge 7 ] ||
    die "Weir needs Redis 7.0 or later, and $(command -v redis-server) is $version. Put a newer one first on PATH."
}

# from_conda_forge DIRECTORY PACKAGE...
from_conda_forge() {
  local directory=$1
  shift
  [ "$(cat "$directory/packages" 2>/dev/null)" != "$*" ] || return 0
  has micromamba || die "Installing $* from conda-forge needs micromamba. Get it with
'brew install micromamba', or unpack bin/micromamba from conda-forge's package of that name onto your PATH.
Plain scripts/test runs without it."
  say "Installing from conda-forge into $directory: $*"
  micromamba create --yes --quiet --prefix "$directory" --override-channels --channel conda-forge "$@"
  echo "$*" >"$directory/packages"
}

# Installs conda-forge's PACKAGE... into target/tools, and puts their programs on PATH.
need_from_conda_forge() {
  from_conda_forge "$PWD/target/tools" "$@"
  export PATH="$PWD/target/tools/bin:$PATH"
}

# need_python_packages VENV REQUIREMENTS: puts a python3 that has them on PATH, with their programs.
need_python_packages() {
  local venv=$1 requirements=$2
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    # Debian's python3 can make no venv until this package is there.
    python3 -c 'import ensurepip' 2>/dev/null || install_with_apt python3-venv
    say "Installing $requirements into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
    cp "$requirements" "$venv/requirements.txt"
  fi
  export PATH="$venv/bin:$PATH"
}

# need_temporal ROOT: puts Temporal's server on PATH, and a python3 that has its SDK.
need_temporal() {
  from_conda_forge "$1/target/temporal" temporalio-cli=1.7
  export PATH="$1/target/temporal/bin:$PATH"
  need_python_packages "$1/target/temporal-venv" "$1/examples/temporal_requirements.txt"
}
