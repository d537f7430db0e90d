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
    WANDB_API_KEY:

services:
  train:
    <<: *mer
    command: [mer, train, --config, "${CONFIG:-ds3dcnn_samm}"]
  agent:
    <<: *mer
    profiles: [sweep]
    command: [wandb, agent, --forward-signals, "${SWEEP:-}"]
