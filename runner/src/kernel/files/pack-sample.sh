#!/bin/sh
# Packs what kernel/ and mm/ of the source tree $1 need, configured and ready to compile.
# A host may be emulated, so it gets few files, and none of the build's tools to build.

(
    cd "$1" || exit
    find . -name 'Kconfig*' ! -path './tools/*'
    find Makefile Kbuild arch/x86 include kernel mm scripts tools/include \
        block/*.h fs/*.h io_uring/*.h lib/*.h lib/vdso \
        ! -type d ! -path 'include/dt-bindings/*'
) | sed 's|^\./||' | sort -u | tar -cf - -C "$1" -T - | tar -xf - -C linux

mkdir linux/prepared
sh linux/rebuild.sh tinyconfig prepare
rmdir linux/prepared
mv linux/build linux/prepared
# Whole seconds would make some outputs look older than their inputs.
tar --create --format=posix --use-compress-program 'zstd -9' --file linux.tar.zst -C linux .
rm -rf linux
