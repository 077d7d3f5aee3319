# shellcheck shell=bash
install_packages git gcc libc6-dev binutils dpkg-dev jq pkg-config man-db groff-base bash-completion zsh fish
