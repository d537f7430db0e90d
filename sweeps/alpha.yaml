# The DS-3DCNN paper's grid over the magnification α (its Table 9). Needs MER_SAMM_ROOT and MER_CKPLUS_ROOT.
name: alpha
method: grid
metric: {name: objective, goal: maximize}
parameters:
  preprocess.magnify.alpha: {values: [10, 15, 20, 25, 35]}
program: mer
command: ["${env}", "${program}", train, --config, ds3dcnn_samm, --keep_weights=false, --config, "${args_json_file}"]
