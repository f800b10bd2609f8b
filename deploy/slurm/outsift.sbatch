#!/bin/bash
#SBATCH --job-name=outsift
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=2:00:00
#
# Runs one outsift command on a Dask cluster inside this allocation, with a worker for each task:
#
#     sbatch outsift.sbatch detect /shared/events -o /shared/run.zarr --top 1000
#
# Submit it from a folder that all nodes share, with outsift's environment active. Submit it again
# to resume. INTERFACE=ib0 chooses the network; the default is that of each node's host name.
#
# The scheduler and the workers listen on that network, and accept only this job's TLS
# certificate. The dashboard has no login, so it listens on the first node's loopback only.
set -euo pipefail

private=$(mktemp -d "$PWD/.outsift-$SLURM_JOB_ID-XXXXXX")
clean_up() {
    kill $(jobs -p) 2>/dev/null || true
    rm -rf "$private"
    wait
}
trap clean_up EXIT
# Slurm signals every process of the job. Outlive outsift, which stops in good order.
trap 'exit 1' TERM

openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=outsift \
    -keyout "$private/key.pem" -out "$private/cert.pem" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$private/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
done

cluster="$private/scheduler.json"
log="outsift-$SLURM_JOB_ID-dask.log"
# Each node fills in its own host name.
network=${INTERFACE:+--interface $INTERFACE}
dask=(bash -c "exec dask \"\$@\" ${network:---host \$(hostname)}" dask)
shared=(--protocol tls --scheduler-file "$cluster" --dashboard-address 127.0.0.1:0)

"${dask[@]}" scheduler "${shared[@]}" --port 0 >>"$log" 2>&1 &
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 \
    "${dask[@]}" worker "${shared[@]}" --no-dashboard --nthreads "$SLURM_CPUS_PER_TASK" \
    --memory-limit "$((SLURM_MEM_PER_CPU * SLURM_CPUS_PER_TASK))MiB" >>"$log" 2>&1 &

# outsift cuts the table up to suit the workers that it finds, so let them all arrive.
timeout 600 python - "$cluster" "$SLURM_NTASKS" <<'PYTHON' || { echo "See $log" >&2; exit 1; }
import sys, distributed
with distributed.Client(scheduler_file=sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]))
PYTHON

echo "The dashboard is on $(hostname)." >&2
export DASK_DISTRIBUTED__DASHBOARD__LINK='http://127.0.0.1:{port}/status'
outsift "$@" --scheduler-file "$cluster" --dashboard
