# shellcheck shell=bash
# Sets up cargo to build binaries that name no path of this machine. Source it in the checkout.

# Other flags would make cargo rebuild the everyday target folder, so these builds have their own.
CARGO_TARGET_DIR=$(realpath -m -- "${CARGO_TARGET_DIR:-target}/release-build")
export CARGO_TARGET_DIR CARGO_PROFILE_RELEASE_DEBUG=false

# Panic messages and C assertions hold their source's path. The checkout's own are relative already.
read -ra rust_flags <<<"${RUSTFLAGS:-}"
for mapping in "${CARGO_HOME:-$HOME/.cargo}=/cargo" "$(rustc --print sysroot)=/rust" "$CARGO_TARGET_DIR=/target"; do
  rust_flags+=("--remap-path-prefix=$mapping")
  CFLAGS="${CFLAGS:-} -ffile-prefix-map=${mapping@Q}"
done
# Both forms allow spaces in a path.
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${rust_flags[*]}")
export CARGO_ENCODED_RUSTFLAGS CFLAGS CC_SHELL_ESCAPED_FLAGS=1
