# A Bayesian search over the bee colony. Needs MER_SAMM_ROOT.
name: colony
method: bayes
run_cap: 30
metric: {name: objective, goal: maximize}
parameters:
  model.colony_size: {min: 4, max: 24}
  model.limit: {min: 2, max: 30}
  model.cycles: {min: 3, max: 40}
  model.frames: {min: 2, max: 6}
  model.feedback: {values: [0.0, 0.1, 0.3, 1.0]}
program: mer
command: ["${env}", "${program}", train, --config, swarm_samm, --keep_weights=false, --config, "${args_json_file}"]
