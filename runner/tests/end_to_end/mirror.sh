#!/bin/sh
# Gives the lab a mirror with an empty package in QEMU's name, which only a proxy can reach.
set -eu
mkdir -p mirror/qemu/DEBIAN
cd mirror
printf '%s\n' 'Package: qemu-system-x86' 'Version: 1-mirror' 'Architecture: all' \
    'Maintainer: 0sim' 'Description: empty' | tee qemu/DEBIAN/control > Packages
dpkg-deb --build qemu
printf '%s\n' 'Filename: qemu.deb' "Size: $(stat -c %s qemu.deb)" \
    "SHA256: $(sha256sum qemu.deb | cut -d ' ' -f 1)" >> Packages

cat > proxy <<'EOF'
read -r _ url _
file=${url##*/}
if [ -f "$file" ]; then status='200 OK'; else status='404 Not Found' file=/dev/null; fi
printf 'HTTP/1.0 %s\r\nContent-Length: %s\r\nConnection: close\r\n\r\n' "$status" "$(wc -c < "$file")"
cat "$file"
# Closing with the request unread would reset the connection.
cat > /dev/null
EOF
sudo systemd-run --same-dir systemd-socket-activate --listen 127.0.0.1:3128 --accept --inetd sh proxy
echo 'deb [trusted=yes] http://mirror.invalid/ ./' | sudo tee /etc/apt/sources.list
