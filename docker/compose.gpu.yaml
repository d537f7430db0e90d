# Gives both services the host's GPUs: add -f docker/compose.gpu.yaml.
services:
  train: &gpu
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
  agent: *gpu
