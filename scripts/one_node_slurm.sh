#!/usr/bin/env bash
# Runs a command against a private one-node SLURM on the loopback address, then stops it.
# Needs root, and Debian's slurm-wlm and munge.     scripts/one_node_slurm.sh COMMAND ...
set -euo pipefail
home=$(mktemp -d)
chmod 755 "$home"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$home"' EXIT
mkdir "$home/state" "$home/spool"
export SLURM_CONF=$home/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=trial Nodes=localhost Default=YES State=UP
CONF
echo "CgroupPlugin=cgroup/v1" > "$home/cgroup.conf"
mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munged.pid" --seed-file "$home/munged.seed" 2> "$home/munged.log" &
sleep 1
# SLURM listens on the address of the host's name, so its daemons get a namespace in which that name is localhost.
for daemon in slurmctld slurmd; do
  unshare --uts sh -c "hostname localhost && exec $daemon -D" > "$home/$daemon.log" 2>&1 &
done
for _ in $(seq 30); do
  if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
tail "$home"/*.log >&2
echo "SLURM did not start; the ends of its logs are above." >&2
exit 1
