# The DS-3DCNN paper's grid over the domain loss's weight λ (its Table 10). Needs MER_SAMM_ROOT and MER_CKPLUS_ROOT.
name: lambda
method: grid
metric: {name: objective, goal: maximize}
parameters:
  model.domain_weight: {values: [1, 5, 10, 15, 20]}
program: mer
command: ["${env}", "${program}", train, --config, ds3dcnn_samm, --keep_weights=false, --config, "${args_json_file}"]
