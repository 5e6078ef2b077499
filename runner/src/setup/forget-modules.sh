#!/bin/sh
# Removes 0sim's modules for the kernel $1, whose package is about to be replaced or removed.
# They might not load into another build of that release, and would leave it without KVM.
set -e
updates=/lib/modules/$1/updates
if [ -d "$updates/0sim" ]; then
    rm -r "$updates/0sim"
    rmdir --ignore-fail-on-non-empty "$updates"
fi
