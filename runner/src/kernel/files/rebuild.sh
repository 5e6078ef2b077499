#!/bin/sh
# Runs make on a fresh copy of the prepared build, which a killed compiler cannot have spoiled.
set -eu
cd "$(dirname "$0")"
rm -rf build
cp -a prepared build
# A 32-bit kernel needs no objtool, and static tools run on any host.
exec make O=build ARCH=i386 HOSTLDFLAGS=-static "$@"
