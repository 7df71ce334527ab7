"""Readers of a network's trace, which lists the operations of one forward pass: ONNX, native streams and C."""
