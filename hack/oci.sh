# Writes a container image with nothing but tar. Sourced.
# shellcheck shell=bash

# add_libraries ROOT PROGRAM...: copies this machine's libraries that they need, but not those that ROOT has brought.
add_libraries() {
    local root=$1 libraries package
    mapfile -t libraries < <(ldd "${@:2}" 2>/dev/null | grep -oP '\s\K/\S+(?= \()' | grep -vF "$root/" | sort -u)
    ((${#libraries[@]})) || return 0
    cp -L --parents -t "$root" "${libraries[@]}"

    # Their licences ask that their notices travel with them.
    while read -r package; do
        [[ ! -f /usr/share/doc/$package/copyright ]] || cp -L --parents -t "$root" "/usr/share/doc/$package/copyright"
    done < <(dpkg-query -S "${libraries[@]/#*\//*/}" 2>/dev/null | cut -d: -f1 | sort -u)
}

# add_blob LAYOUT MEDIA_TYPE: stores standard input, and prints the fields of its descriptor.
add_blob() {
    local digest
    cat >"$1/blob"
    digest=$(sha256sum <"$1/blob" | cut -d' ' -f1)
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
        "$2" "$digest" "$(stat -c %s "$1/blob")"
    mv "$1/blob" "$1/blobs/sha256/$digest"
}

digest_in() {
    grep -oE '[0-9a-f]{64}' <<<"$1"
}

repeatable_tar() {
    tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u+rwX,go=rX "$@"
}

# write_image ROOT NAME COMMAND_JSON ARCHIVE: an OCI archive of one layer, which `docker load` reads too.
write_image() {
    local root=$1 name=$2 command=$3 archive=$4 layout architecture layer config manifest
    layout=$(mktemp -d)
    mkdir -p "$layout/blobs/sha256"
    architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

    layer=$(repeatable_tar -C "$root" -c . | add_blob "$layout" layer.v1.tar)
    config=$(add_blob "$layout" config.v1+json <<JSON
{"architecture":"$architecture","os":"linux",
 "config":{"User":"65532:65532","Env":["PATH=/usr/local/bin"],"Cmd":$command},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(digest_in "$layer")"]}}
JSON
    )
    manifest=$(add_blob "$layout" manifest.v1+json <<JSON
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{$config},"layers":[{$layer}]}
JSON
    )
    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
    cat >"$layout/index.json" <<JSON
{"schemaVersion":2,"manifests":[{$manifest,
 "annotations":{"io.containerd.image.name":"$name","org.opencontainers.image.ref.name":"$name"}}]}
JSON
    cat >"$layout/manifest.json" <<JSON
[{"RepoTags":["$name"],"Config":"blobs/sha256/$(digest_in "$config")","Layers":["blobs/sha256/$(digest_in "$layer")"]}]
JSON
    repeatable_tar -C "$layout" -cf "$archive" blobs index.json manifest.json oci-layout
    rm -r "$layout"
}
