# The candidates of maps_nested, each as a run of its own on the flow maps. Needs MER_MAPS_ROOT.
name: maps_svm
method: grid
metric: {name: objective, goal: maximize}
parameters:
  model.share: {values: [[0], [0.5], [0.75], [1]]}
  model.cost: {values: [[0.5], [1], [2]]}
program: mer
command: ["${env}", "${program}", train, --config, maps_best, --keep_weights=false, --config, "${args_json_file}"]
