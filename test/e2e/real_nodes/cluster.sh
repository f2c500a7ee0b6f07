#!/usr/bin/env bash
# Usage: cluster.sh DIR NUMBER
# Runs a cluster of one real node from the certificates and kubeconfig in DIR, with the images in its parent.
# Needs isolate.sh around it.
set -euo pipefail
directory=$1 address=10.200.0.1$2 pod_network=10.244.$2.0/24
cd "$directory"
mount --make-rshared /
hostname "${directory##*/}"

start() {
    "$@" >"$1.log" 2>&1 &
}

retry() {
    until "$@" >/dev/null 2>&1; do sleep 0.2; done
}

# The kubelet insists on these settings of the host, and exits if it cannot write them. It is shown files that
# already hold them, and the real ones stay read-only.
kubelet() {
    local setting
    mount --make-rprivate /proc
    mount -o remount,bind,ro /proc/sys/net
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        [[ -e /proc/sys/${setting%=*} ]] || continue
        echo "${setting#*=}" >"sysctl-${setting//\//-}"
        mount --bind -o ro "sysctl-${setting//\//-}" "/proc/sys/${setting%=*}"
    done
    exec "$(type -P kubelet)" "$@"
}
export -f kubelet

mkdir cni
cat >cni/pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "$pod_network"}}]}
JSON
cat >containerd.toml <<TOML
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$directory/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$directory/cni"}
TOML
cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: $directory/serving.crt
tlsPrivateKeyFile: $directory/serving.key
authentication: {x509: {clientCAFile: $directory/ca.crt}}
volumePluginDir: $directory/volume-plugins
resolvConf: ""
# Ask nothing of the host: no cgroups above ours, no raised limits, no opinion on its swap, disk or memory.
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard:
  {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
YAML

start etcd --data-dir=etcd --unsafe-no-fsync
start containerd --config=containerd.toml
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 "--advertise-address=$address" --authorization-mode=RBAC \
    --tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=serving.crt \
    --service-account-signing-key-file=serving.key --service-cluster-ip-range=10.96.0.0/24 \
    --kubelet-preferred-address-types=InternalIP --kubelet-certificate-authority=ca.crt \
    --kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key \
    --proxy-client-cert-file=front-proxy.crt --proxy-client-key-file=front-proxy.key \
    --requestheader-client-ca-file=front-proxy-ca.crt --requestheader-allowed-names=front-proxy \
    --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
    --requestheader-extra-headers-prefix=X-Remote-Extra- --feature-gates=WatchList=false

retry ctr version
for image in ../*.tar; do
    ctr -n k8s.io images import "$image"
done
retry kubectl --kubeconfig=kubeconfig --cache-dir=cache get --raw /readyz

start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=ca.crt \
    --service-account-private-key-file=serving.key "--flex-volume-plugin-dir=$directory/volume-plugins"
start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
start kube-proxy --kubeconfig=kubeconfig "--cluster-cidr=$pod_network" --oom-score-adj=0 --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
unshare --mount --propagation unchanged bash -ec 'kubelet "$@"' kubelet --kubeconfig=kubeconfig \
    --config=kubelet.yaml "--node-ip=$address" >kubelet.log 2>&1 &
wait -n
