# shellcheck shell=bash
# Helpers for the scripts that need Debian 12 packages. Source it.

SYMIDX_CORPUS=${SYMIDX_CORPUS:-${XDG_CACHE_HOME:-$HOME/.cache}/symidx-corpus}
export SYMIDX_CORPUS

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

update_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq
  lists_updated=1
}

# Installs those of the named packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  update_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks packages into $SYMIDX_CORPUS/NAME without installing them. Name those
# that must be of one version together: if one is missing, all are fetched.
unpack_packages() {
  local name package work is_wanted=
  for name in "$@"; do [[ -d $SYMIDX_CORPUS/$name ]] || is_wanted=1; done
  [[ -n $is_wanted ]] || return 0
  update_lists
  mkdir -p "$SYMIDX_CORPUS"
  for name in "$@"; do
    echo "fetching $name" >&2
    # Kernel versions come and go, so kernels are named by their meta-packages.
    package=$(apt-cache depends "$name" | awk '/Depends: linux-image/ && !found { print $2; found = 1 }')
    work=$(mktemp -d "$SYMIDX_CORPUS/.unpack.XXXXXX")
    (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${package:-$name}" && dpkg-deb -x ./*.deb root)
    rm -rf "${SYMIDX_CORPUS:?}/$name"
    mv "$work/root" "$SYMIDX_CORPUS/$name"
    rm -rf "$work"
  done
}

# The four real binaries that are both tested and measured.
unpack_corpus() {
  unpack_packages linux-image-6.12-cloud-amd64 linux-image-6.12-cloud-amd64-dbg
  unpack_packages libc6 libc6-dbg
  unpack_packages python3.11-dbg
  unpack_packages ceph-osd ceph-osd-dbg
}
