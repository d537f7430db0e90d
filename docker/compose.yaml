# DATA is the folder of datasets, mounted read-only; WORK receives runs and the cache. See docs/cluster.md.
x-mer: &mer
  image: mer-lightning
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  user: "${RUN_AS:-1000:1000}"
  shm_size: 2gb
  volumes:
    - "${DATA:?set DATA to the folder of datasets}:/data:ro"
    - "${WORK:?set WORK to a folder for runs}:/work"
  environment:
    MER_SAMM_ROOT: /data/SAMM
    MER_SMIC_ROOT: /data/SMIC_all_cropped
    MER_CKPLUS_ROOT: /data/CK+
    MER_MAPS_ROOT: /data/megc2019
    # These are passed on from your shell, where they are set.
    WANDB_API_KEY:
    WANDB_BASE_URL:
    WANDB_ENTITY:
    WANDB_MODE:
    WANDB_PROJECT:
    WANDB_TAGS:

services:
  train:
    <<: *mer
    command: [mer, train, --config, "${CONFIG:-ds3dcnn_samm}"]
  agent:
    <<: *mer
    profiles: [sweep]
    stop_grace_period: 1m  # for the trial to hand itself back to the sweep
    command: [wandb, agent, --forward-signals, "${SWEEP:-}"]
