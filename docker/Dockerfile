# One image for CUDA and CPU hosts: torch's wheel brings the CUDA libraries, and needs the host's driver, from 580.
#   docker build -f docker/Dockerfile -t mer-lightning .
# For a driver from 525, or a V100: add --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126
# A smaller image for CPUs only:
#   docker build -f docker/Dockerfile -t mer-lightning:cpu --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cpu .
ARG BASE=python:3.11.14-slim-bookworm
FROM ${BASE}

ARG TORCH_INDEX=""
# The base has no C compiler, with which torch would build some of its GPU kernels on their first use.
ENV PATH=/opt/venv/bin:$PATH \
    TORCH_DISABLE_NATIVE_JIT=1
WORKDIR /opt/mer-lightning

# torch has its own layer, so that a change to the code does not download it again.
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir --constraint constraints.txt ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch torchvision

COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY sweeps sweeps
COPY mer_lightning mer_lightning
RUN pip install --no-cache-dir --constraint constraints.txt '.[onnx]' \
    && useradd --create-home --uid 1000 mer \
    && install --directory --owner mer /work

# Everything that is written goes under /work, so that the image also runs under the host user's id.
ENV MER_CACHE=/work/cache \
    HF_HOME=/work/cache/huggingface \
    TORCH_HOME=/work/cache/torch \
    WANDB_CACHE_DIR=/work/cache/wandb \
    WANDB_CONFIG_DIR=/work/cache/wandb \
    WANDB_DATA_DIR=/work/cache/wandb
USER 1000
WORKDIR /work
CMD ["mer", "--help"]
