"""Runs a published model's LSTM on pyrnn's layers.

    python examples/pretrained.py FOLDER

FOLDER holds silero_vad/silero_vad_16k_sequence.onnx, from Silero VAD (github.com/snakers4/silero-vad).
It needs onnx and onnxruntime.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import pyrnn


def silero_difference(path: Path) -> float:
    """The largest difference from ONNX Runtime in the LSTM's outputs and state, over 200 frames of sound."""
    (lstm,) = pyrnn.from_onnx(path)

    # ONNX Runtime runs the whole model, and also shows what goes into the LSTM and what comes out.
    model = onnx.load(path)
    node = next(node for node in model.graph.node if node.op_type == "LSTM")
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, [node.input[0], node.output[0]]))
    time = np.arange(200 * 576).reshape(200, 576) / 16_000
    noise = np.random.default_rng(0).normal(0, 0.02, time.shape)
    sound = 0.3 * np.sin(2 * np.pi * 220 * time) * np.sin(3 * time) + noise
    zeros = np.zeros((1, 1, lstm.hidden_size), np.float32)
    x, *expected = onnxruntime.InferenceSession(model.SerializeToString()).run(
        [node.input[0], *node.output], {"input": sound.astype(np.float32), "h": zeros, "c": zeros}
    )

    y, state = lstm(x[:, 0])
    pairs = zip([y, *state], expected, strict=True)
    return max(float(np.abs(ours.ravel() - theirs.ravel()).max() / np.abs(theirs).max()) for ours, theirs in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    models = parser.parse_args().folder
    difference = silero_difference(models / "silero_vad/silero_vad_16k_sequence.onnx")
    print(f"Silero VAD's LSTM differs from ONNX Runtime by {difference:.1e} of the largest value")
