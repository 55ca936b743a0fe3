"""ONNX Runtime, with its telemetry off."""

import os
from pathlib import Path
from typing import Any


def open_session(model: bytes | Path) -> Any:
    """An `InferenceSession` on one core."""
    # The official builds report to their maker, unless this is set before they are loaded.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
