# shellcheck shell=bash
# Functions that fetch tools and test inputs on Debian 12. Source it in a script that has `set -euo pipefail`.
# Downloads are kept in folders of $SYMIDX_CORPUS. A function does nothing when its work is already done.

SYMIDX_CORPUS=$(realpath -m -- "${SYMIDX_CORPUS:-${XDG_CACHE_HOME:-$HOME/.cache}/symidx-corpus}")
export SYMIDX_CORPUS
scripts_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# usage: cached NAME COMMAND...
# Makes the folder $SYMIDX_CORPUS/NAME, whole or not at all. COMMAND runs in a scratch folder.
# It gets one more argument, which is the folder that it must fill.
cached() {
  local folder=$SYMIDX_CORPUS/$1
  [[ ! -d $folder ]] || return 0
  echo "fetching $1" >&2
  mkdir -p "$SYMIDX_CORPUS"
  (
    work=$(mktemp -d "$SYMIDX_CORPUS/.unfinished.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    mkdir "$work"/{scratch,result}
    cd "$work/scratch" || exit
    "${@:2}" "$work/result"
    # Another run may have been quicker.
    [[ -d $folder ]] || mv -T "$work/result" "$folder"
  )
}

# usage: installed_once NAME COMMAND...
# Like `cached`, for tools that cannot be moved once they are installed. COMMAND must create the folder.
installed_once() {
  local folder=$SYMIDX_CORPUS/$1
  [[ ! -e $folder/.installed ]] || return 0
  echo "installing $1" >&2
  mkdir -p "$SYMIDX_CORPUS"
  (
    flock 9
    [[ ! -e $folder/.installed ]] || exit 0
    rm -rf "$folder"
    "${@:2}" "$folder" >&2
    touch "$folder/.installed"
  ) 9>"$SYMIDX_CORPUS/.$1.lock"
}

# Debian's packages

update_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq
  lists_updated=1
}

# Installs those of the named packages that are missing.
install_packages() {
  local missing
  mapfile -t missing < <(printf '%s\n' "$@" |
    grep -vxFf <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'))
  [[ ${#missing[@]} -gt 0 ]] || return 0
  update_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y -o DPkg::Lock::Timeout=600 --no-install-recommends "${missing[@]}" >/dev/null
}

# Kernel versions come and go, so a kernel is named by its meta-package. This prints a package's name,
# and the names of the kernel packages that it stands for.
with_kernel_parts() {
  local part
  echo "$1"
  for part in $(apt-cache depends "$1" | awk '/Depends: linux-(image|base|binary|modules)-[0-9]/ { print $2 }'); do
    with_kernel_parts "$part"
  done
}

# Downloads packages into the current folder.
download_packages() {
  local name
  [[ -n ${APT_CONFIG:-} ]] || update_lists
  for name in "$@"; do with_kernel_parts "$name"; done | sort -u | xargs apt-get download -qq -o APT::Sandbox::User="$(id -un)"
}

# usage: keep_packages PACKAGE... FOLDER
keep_packages() {
  download_packages "${@:1:$#-1}"
  mv ./*.deb "${!#}"
}

# usage: extract_packages PACKAGE... FOLDER
extract_packages() {
  local deb patterns folder=${!#}
  read -ra patterns <<<"${ONLY:-}"
  download_packages "${@:1:$#-1}"
  for deb in *.deb; do
    if [[ $deb == linux-image-[0-9]*-dbg_* && ${#patterns[@]} -gt 0 ]]; then
      dpkg-deb --fsys-tarfile "$deb" | tar -xC "$folder" --wildcards "${patterns[@]}"
    else
      dpkg-deb -x "$deb" "$folder"
    fi
  done
}

# Unpacks each package of this machine's suite into $SYMIDX_CORPUS/PACKAGE, without installing it.
# Name the packages that must be of one version together: if one is missing, all are fetched.
unpack_packages() {
  local name is_wanted=
  for name in "$@"; do [[ -d $SYMIDX_CORPUS/$name ]] || is_wanted=1; done
  [[ -n $is_wanted ]] || return 0
  update_lists
  for name in "$@"; do rm -rf "${SYMIDX_CORPUS:?}/$name"; done
  for name in "$@"; do cached "$name" extract_packages "$name"; done
}

# usage: [ONLY='PATTERN...'] unpack_from_suite NAME SUITE ARCH PACKAGE...
# Unpacks packages of any suite and architecture together into $SYMIDX_CORPUS/NAME. To save disk, ONLY
# names the files to keep of a kernel's debug package. Change NAME when you change the rest. For example:
#   ONLY='*/vmlinux* */xfs.ko' unpack_from_suite s390x-kernel bookworm s390x linux-image-s390x{,-dbg} busybox-static
unpack_from_suite() {
  cached "$1" extract_from_suite "${@:2}"
}

extract_from_suite() {
  use_suite "$1" "$2"
  extract_packages "${@:3}"
}

# usage: unpack_program NAME SUITE PACKAGE PROGRAM
# Unpacks a package of a later suite, with all that it needs, into $SYMIDX_CORPUS/NAME. There, bin/PROGRAM starts it
# with that suite's libraries.
unpack_program() {
  cached "$1" extract_program "${@:2}"
}

extract_program() {
  local deb program=$3 folder=$4
  use_suite "$1" amd64
  apt-get install -qq -y --download-only --no-install-recommends "$2" >/dev/null
  for deb in cache/archives/*.deb; do dpkg-deb -x "$deb" "$folder"; done
  mkdir -p "$folder/bin"
  cat >"$folder/bin/$program" <<'END'
#!/bin/sh
root=${0%/bin/*}
libraries=$root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/${0##*/}" "$@"
END
  chmod +x "$folder/bin/$program"
}

# usage: use_suite SUITE ARCH
# Points apt at that suite alone, with nothing installed, and its state in the current folder. Backports bring their base.
use_suite() {
  local suite=$1 architecture=$2 mirror name
  update_lists
  # apt reads its sources in either format, and knows which of them is Debian's main archive.
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  [[ -n $mirror ]] || { echo "apt's sources name no Debian mirror" >&2 && return 1; }
  mkdir -p {lists,cache/archives}/partial
  for name in "$suite" "${suite%-backports}"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $name main"
  done | uniq >sources.list
  cat >apt.conf <<END
Dir::Etc::sourcelist "$PWD/sources.list";
Dir::Etc::sourceparts "/dev/null";
Dir::State::lists "$PWD/lists";
Dir::State::status "/dev/null";
Dir::Cache "$PWD/cache";
APT::Default-Release "$suite";
APT::Architecture "$architecture";
APT::Architectures { "$architecture"; };
APT::Sandbox::User "$(id -un)";
END
  export APT_CONFIG=$PWD/apt.conf
  apt-get update -qq --error-on=any
}

# usage: [ONLY='PATTERN...'] unpack_kernel NAME SUITE ARCH META_PACKAGE
# Unpacks a kernel with a busybox to boot it into $SYMIDX_CORPUS/NAME, and its debug files into NAME-dbg.
# The two must be of one version: if one is missing, both are fetched.
unpack_kernel() {
  [[ ! -d $SYMIDX_CORPUS/$1 || ! -d $SYMIDX_CORPUS/$1-dbg ]] || return 0
  rm -rf "${SYMIDX_CORPUS:?}/$1"{,-dbg}
  # A suite of backports has no busybox, and this machine's own serves its architecture.
  local busybox=(busybox-static)
  [[ $3 != "$(dpkg --print-architecture)" ]] || busybox=()
  unpack_from_suite "$1" "$2" "$3" "$4" "${busybox[@]}"
  unpack_from_suite "$1-dbg" "$2" "$3" "$4-dbg"
}

# The four real binaries that are both tested and measured.
unpack_corpus() {
  unpack_packages linux-image-6.12-cloud-amd64 linux-image-6.12-cloud-amd64-dbg
  unpack_packages libc6 libc6-dbg
  unpack_packages python3.11-dbg
  unpack_packages ceph-osd ceph-osd-dbg
}

# Packages of PyPI and conda-forge

# usage: pip_packages NAME REQUIREMENT...
# Installs Python packages into the virtual environment $SYMIDX_CORPUS/NAME. Put their versions in NAME.
pip_packages() {
  installed_once "$1" create_python_environment "${@:2}"
}

create_python_environment() {
  local folder=${!#}
  install_packages python3-venv
  /usr/bin/python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "${@:1:$#-1}"
}

# usage: conda_packages NAME SPEC...
# Installs conda-forge's packages into $SYMIDX_CORPUS/NAME, with their programs in its bin. For example:
#   conda_packages go-1.25 go-nocgo=1.25
conda_packages() {
  installed_once "$1" create_conda_environment "${@:2}"
}

create_conda_environment() {
  local client folder=${!#} specs=("${@:1:$#-1}")
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
      "$client" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${specs[@]}"
      return
    fi
  done
  # The conda project publishes its installer library on PyPI.
  pip_packages py-rattler py-rattler
  "$SYMIDX_CORPUS/py-rattler/bin/python" "$scripts_folder/conda_install.py" "$folder" "${specs[@]}"
}

# A large C++ program, with its debug info and what it needs to start.
unpack_ceph_osd() {
  unpack_packages ceph-osd ceph-osd-dbg
  cached ceph-osd-libraries fetch_ceph_osd_libraries
}

fetch_ceph_osd_libraries() {
  update_lists
  # shellcheck disable=SC2046 # A word for each package.
  extract_packages $(apt-get install -s --no-install-recommends ceph-osd | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }') "$1"
}

ceph_osd_libraries() {
  find "$SYMIDX_CORPUS/ceph-osd-libraries" -name '*.so*' -printf '%h\n' | sort -u | paste -sd:
}
