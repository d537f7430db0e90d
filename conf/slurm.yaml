# A site file: copy it, fill in your cluster's values, and add it to any run with a second --config.
launch:
  slurm:
    partition: null
    account: null
    gpus_per_node: 1
    gpu_type: null
    cpus_per_task: 4
    mem_gb: 16
    minutes: 60
    setup: []
