#!/bin/bash
# Runs one ernie-pt command with a rank on each GPU of the job. Ten minutes before the time limit it
# saves and requeues itself, and the next start resumes. Submit it from the activated environment:
#
#   sbatch examples/slurm.sbatch pretrain --config examples/configs/base.yaml --data_dir shards --save_dir runs/base
#
# Flags of sbatch, such as --nodes 4 or --partition NAME, win over the lines below.
#SBATCH --job-name=ernie-pt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

# Slurm starts the ranks, and not Paddle's launcher, which would give a save only 30 seconds.
nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
export PADDLE_MASTER="${nodes%%$'\n'*}:$((20000 + SLURM_JOB_ID % 10000))"
export PADDLE_TRAINERS_NUM=$SLURM_NTASKS
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
rank='
export PADDLE_TRAINER_ID=$SLURM_PROCID FLAGS_selected_gpus=$SLURM_LOCALID
export PADDLE_CURRENT_ENDPOINT=$SLURMD_NODENAME:$SLURM_PROCID  # Paddle requires one, and opens no port for it
exec python -u -m ernie_pt "$@"
'

# On SIGTERM the ranks agree on a last step, save and exit. scancel sends it to them, and not to this script.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

srun --label --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c "$rank" rank "$@" &
ranks=$!
status=0
wait $ranks || status=$?
if $out_of_time; then  # the signal has ended that wait
    status=0
    wait $ranks || status=$?
    if ((status != 0)); then
        echo "The time limit is near, so job $SLURM_JOB_ID goes back into the queue."
        exec scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit $status
