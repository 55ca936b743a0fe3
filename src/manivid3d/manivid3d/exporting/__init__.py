"""A bundle's networks as ONNX files. Only `writer` and `runtime` need the extra `onnx`."""
