# snakemake --profile profiles/slurm --configfile studies/paper.yaml

# Your cluster: set these three names. `sinfo -s` lists the partitions.
default-resources:
  slurm_partition: &cpu_partition "'cpu'"
  # slurm_account: &account "'my-project'"
set-resources:
  train_chunk: &training
    slurm_partition: &gpu_partition "'gpu'"
    gpu: 1
  train: *training

# The rules set each job's memory and time, and multiply them by the attempt, up to the config's
# execution.max_minutes. `fslm doctor --profile profiles/slurm` tries all this on your cluster.
executor: slurm
jobs: 100
retries: 2
slurm-requeue: true # after pre-emption, or when a node fails
latency-wait: 60 # for a network file system
# squeue works everywhere; the default, sacct, waits forever on a cluster without accounting.
slurm-status-command: squeue
