#!/usr/bin/env bash
# Usage: images.sh DIR
# Installs what real nodes need, and writes two images to DIR: Davit's, and a shell that is also the Pod sandbox.
# shellcheck source=../../../hack/setup.sh
source "$(dirname "$0")/../../../hack/setup.sh"
source hack/oci.sh

need_packages containerd runc containernetworking-plugins busybox-static iptables iproute2
hack/image "$(sed -n 's/^ *image: //p' deploy/manager/deployment.yaml)" "$1/davit.tar"

install -D /bin/busybox "$1/busybox/usr/local/bin/busybox"
for applet in cat head httpd sh sha256sum sleep stty tar test; do
    ln -s busybox "$1/busybox/usr/local/bin/$applet"
done
write_image "$1/busybox" localhost/busybox:test '["sleep","100000"]' "$1/busybox.tar"
