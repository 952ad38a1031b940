#!/usr/bin/env bash
# Installs what the tests need besides Python packages, unless it is there: a browser and Node.js
# for the page, and LibreOffice to re-save sheets. The argument is the folder of the environment's
# programs.
set -euo pipefail

has() { command -v "$1" >/dev/null; }

apt_install() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
  echo "Installing $* for the tests."
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

if ! has chromium && ! has chromium-browser; then
  # Ubuntu's package is only a pointer to a snap, so other systems get Playwright's own build.
  if grep -qs '^ID=debian' /etc/os-release; then
    apt_install chromium fonts-dejavu-core
  elif has apt-get; then
    "$1/playwright" install --with-deps chromium
  else
    "$1/playwright" install chromium
  fi
fi

if ! has node; then
  if has apt-get; then
    apt_install nodejs
  elif has brew; then
    brew install node
  else
    echo "Install Node.js, which runs the tests of the page's state." >&2
  fi
fi

if ! has soffice; then
  if has apt-get; then
    apt_install libreoffice-calc-nogui
  elif has brew; then
    brew install --cask libreoffice
  else
    echo "Install LibreOffice Calc, or the tests that re-save a sheet with it will fail." >&2
  fi
fi
