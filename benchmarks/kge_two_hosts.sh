#!/usr/bin/env bash
# Train under torchrun on two hosts, cut the second one off midway, and resume when it is back.
#
#     benchmarks/kge_two_hosts.sh GRAPH
#
# The hosts are Linux network namespaces that are linked to each other and to nothing else.
set -euo pipefail
if [ -z "${FIRST_HOST:-}" ]; then
    FIRST_HOST=1 exec unshare --user --map-root-user --net "$0" "$(realpath "$1")"
fi
graph=$1
work=$(mktemp -d)
unshare --net sleep infinity &
second=$!
trap 'kill "$second"; rm -rf "$work"' EXIT
sleep 1

on_second() { nsenter --target "$second" --net "$@"; }
ip link add name wire type veth peer name wire netns "$second"
ip address add 192.0.2.1/24 dev wire
on_second ip address add 192.0.2.2/24 dev wire
for link in lo wire; do
    ip link set "$link" up
    on_second ip link set "$link" up
done

export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=wire
train=(-m embedlab_cli kge train "$graph" --out model --dim 64 --epochs 30 -S checkpoint_seconds=1)
torchrun=(torchrun --nnodes 2 --nproc-per-node 1 --master-addr 192.0.2.1 --local-addr 192.0.2.1)
mkdir "$work"/{first,second,alone}

start_both() {
    (cd "$work/second" && on_second "${torchrun[@]}" --node-rank 1 "${train[@]}" >log 2>&1) &
    follower=$!
    (cd "$work/first" && "${torchrun[@]}" --node-rank 0 "${train[@]}" >log 2>&1) &
    leader=$!
}

start_both
until [ -n "$(find "$work/first/.embedlab" -name '*.safetensors' 2>/dev/null)" ]; do
    kill -0 "$leader" || { cat "$work/first/log" && exit 1; }
    sleep 0.5
done
on_second ip link set wire down
SECONDS=0
wait "$leader" || echo "The first host stopped $SECONDS s after it lost the second:"
grep '^error' "$work/first/log"
wait "$follower" || echo "The second host had stopped after $SECONDS s."

on_second ip link set wire up
start_both
wait "$leader"
wait "$follower"
echo "Both hosts, run again:"
grep -E '^(Resuming|test/mrr)' "$work/first/log"
echo "One process, without a break:"
(cd "$work/alone" && python "${train[@]}" 2>&1 | grep '^test/mrr')
