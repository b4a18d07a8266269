# One SLURM array task for each share of a sweep. Add gpus_per_node=1 for a GPU in each.
defaults:
  - submitit_slurm
name: nfs-sweep
timeout_min: 240
cpus_per_task: 1
max_num_timeout: 3 # a task that runs out of time is queued again, and resumes
