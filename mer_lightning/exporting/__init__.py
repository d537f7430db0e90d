"""Trained models as ONNX files, and the inputs that those take. `tracing` and `writing` need the extra `onnx`."""
