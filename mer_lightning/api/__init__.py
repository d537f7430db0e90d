"""The Python API. Each function imports what it needs when it is called, and leaves the process as it found it."""

# ruff: noqa: F401

from mer_lightning.api.comparing import compare, create_workspace
from mer_lightning.api.diagnosing import doctor
from mer_lightning.api.inference import predict
from mer_lightning.api.reading import inspect, score
from mer_lightning.api.reproducing import reproduce
from mer_lightning.api.run_folders import bundle, status, upload
from mer_lightning.api.spotting import check, spot, spot_live, traces
from mer_lightning.api.trained_models import explain, export, onnx_inputs
from mer_lightning.api.training import demo, evaluate, prepare, sweep, train
