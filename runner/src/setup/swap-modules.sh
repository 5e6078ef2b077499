#!/bin/sh
# Replaces the modules that are loaded with those of the archive $1, whose recipe is $2.
# With no archive, or if one of its modules will not load, the distribution's KVM comes back.
set -eu
# A link that drops must not leave the host without KVM.
trap '' HUP PIPE

dir=/lib/modules/$(uname -r)/updates/0sim
vendor=kvm_amd
if grep -qw vmx /proc/cpuinfo; then vendor=kvm_intel; fi

# Linux refuses to unload a module that a virtual machine is using, however new that is.
unload() {
    for module in kvm_amd kvm_intel kvm zerosim tcg_int3; do
        if [ -e "/sys/module/$module/initstate" ]; then rmmod "$module" || return; fi
    done
}

remove() {
    for ours in "$@"; do
        [ -d "$ours" ] || continue
        rm -r "$ours"
        rmdir --ignore-fail-on-non-empty "${ours%/*}"
        release=${ours#/lib/modules/}
        depmod "${release%%/*}"
    done
}

install() {
    mkdir -p "$dir" &&
        rm -f "$dir/recipe" &&
        tar --extract --no-same-owner --file "$1" --directory "$dir" &&
        depmod &&
        modprobe --all tcg_int3 zerosim "$vendor" &&
        echo "$2" > "$dir/recipe"
}

trap 'rm -f "${1-}"; modprobe "$vendor" || true; sync' EXIT
if [ $# = 0 ]; then
    if [ -d "$dir" ]; then unload; fi
    remove /lib/modules/*/updates/0sim
else
    unload
    install "$@" || { unload; remove "$dir"; exit 1; }
fi
