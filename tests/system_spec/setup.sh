# shellcheck shell=bash
install_packages python3 gcc libc6-arm64-cross
unpack_corpus
