# STSTNet's learning rate and class balance on the flow maps: a sweep that a laptop finishes. Needs MER_MAPS_ROOT.
name: maps
method: grid
metric: {name: objective, goal: maximize}
parameters:
  model.lr: {values: [0.001, 0.004]}
  data.balance: {values: [false, true]}
program: mer
command: ["${env}", "${program}", train, --config, maps_ststnet, --keep_weights=false, --config, "${args_json_file}"]
