# shellcheck shell=bash disable=SC2034
# Where the dev cluster keeps its files, and the addresses of its network, which exists only in its own namespace.

STATE=$TOOLS/cluster
NODE_IP=10.200.0.1 NODE_IP6=fd00:200::1
POD_CIDR=10.244.0.0/22 POD_CIDR6=fd00:244::/64
SERVICE_CIDR=10.96.0.0/16 SERVICE_CIDR6=fd00:96::/112
LOAD_BALANCER_CIDRS=(10.201.0.0/16 10.202.0.0/16 fd00:201::/112 fd00:202::/112)
CLUSTER_DNS_IP=10.200.0.10 CLUSTER_DNS_IP6=fd00:200::10
ZONE=example.com

# What every process on the node finds in its environment.
NODE_ENVIRONMENT=(
  "PATH=$PATH" "KUBECONFIG=$STATE/kubeconfig" "KUBECACHEDIR=$STATE/kube-cache"
  "DEV_CLUSTER_NODE_IP=$NODE_IP" "DEV_CLUSTER_TSIG_KEY=$STATE/tsig.key"
  "AWS_EC2_METADATA_DISABLED=true" "NO_PROXY=*" "no_proxy=*"
)

# Prints the host's number for the node's first process. After a kill or a reboot, it may belong to another program.
node_pid() {
  local pid
  [[ -f $STATE/init.pid ]] && pid=$(<"$STATE/init.pid") &&
    grep -qszxF "$ROOT/e2e/node/init" "/proc/$pid/cmdline" && echo "$pid"
}

# On the node: import_image ARGUMENTS... makes an image known to the kubelet. The arguments are those of image.py.
import_image() {
  "$TOOLS/python/bin/python" "$ROOT/e2e/node/image.py" "$@" | ctr --namespace k8s.io images import - >/dev/null
}
