# shellcheck shell=bash
# Gives the node cgroups of its own, which its cgroup namespace then shows to the kubelet as the root.

is_cgroup_v2() { [[ $(stat -fc %T /sys/fs/cgroup) == cgroup2fs ]]; }

# Prints "CONTROLLERS PATH" for each cgroup v1 hierarchy of this process.
v1_hierarchies() { awk -F: '$2 != "" {print $2, $3}' /proc/self/cgroup; }

# Cgroup v2 lets only a group without processes hand controllers down, which rules out the caller's own. The nearest
# ancestor that can do so keeps the node under as many of the caller's limits as possible.
v2_parent() {
  local group
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  until { echo "+cpu +cpuset +memory +pids" >"$group/cgroup.subtree_control"; } 2>/dev/null; do
    [[ ${group%/} != /sys/fs/cgroup ]] || die "the dev cluster needs a cgroup that can hand down cpu, cpuset, memory and pids"
    group=$(dirname "$group")
  done
  echo "${group%/}"
}

# join_cgroup PARENT: moves this shell to a new child of PARENT, and notes it for remove_cgroups.
join_cgroup() {
  local group=$1/portico-dev-cluster.$$ file
  mkdir "$group" 2>/dev/null || die "the dev cluster needs to create a cgroup in $1"
  echo "$group" >>"$STATE/cgroups"
  if ! is_cgroup_v2 && [[ -e $1/cpuset.cpus ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$1/$file" >"$group/$file"; done
  fi
  # By default the whole node would get no more CPU than one compiler beside it, and its Pods would fail their probes.
  if [[ -e $group/cpu.shares ]]; then echo 8192 >"$group/cpu.shares"; fi
  if [[ -e $group/cpu.weight ]]; then echo 800 >"$group/cpu.weight"; fi
  echo $$ >"$group/cgroup.procs"
}

join_cgroups() {
  local parent controllers path
  if is_cgroup_v2; then
    parent=$(v2_parent)
    join_cgroup "$parent"
  else
    while read -r controllers path; do
      join_cgroup "/sys/fs/cgroup/${controllers#name=}${path%/}"
    done <<<"$(v1_hierarchies)"
  fi
}

# On the node: replaces the host's /sys with one that shows only the node's own links and cgroups.
mount_sys() {
  local hierarchies controllers folder controller
  is_cgroup_v2 || hierarchies=$(v1_hierarchies)
  umount --lazy /sys
  mount -t sysfs sysfs /sys
  if [[ -z ${hierarchies-} ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/node
    echo $$ >/sys/fs/cgroup/node/cgroup.procs
    sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r controllers _; do
    folder=/sys/fs/cgroup/${controllers#name=}
    mkdir "$folder"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
    if [[ $controllers == *,* ]]; then
      for controller in ${controllers//,/ }; do ln -s "$folder" "/sys/fs/cgroup/$controller"; done
    fi
  done <<<"$hierarchies"
}

remove_cgroups() {
  local group
  [[ -f $STATE/cgroups ]] || return 0
  while read -r group; do
    if [[ -d $group ]]; then wait_for 60 find "$group" -depth -type d -delete; fi
  done <"$STATE/cgroups"
}
