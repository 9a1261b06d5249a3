# @package _global_
# One SLURM job for each job of the sweep: pathomics extract cluster=slurm shard=all/8 ...
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    timeout_min: 1440
    gres: gpu:1
    cpus_per_task: 8
    mem_gb: 32
    # A job that runs out of time is queued again, and skips the slides that it finished.
    max_num_timeout: 5
