"""The MLX part of the matmul lab. Importing this file imports MLX."""

import os

# MLX reads this once. Left on, recent GPUs would multiply float32 at TF32 precision.
os.environ["MLX_ENABLE_TF32"] = "0"

import mlx.core as mx
import numpy as np

from labs.timing import Measurement, measure, operands

GPU_SIZE = 4096
# MLX's CPU back end on Linux needs most of a minute for the GPU's size.
CPU_SIZE = 512


def on_gpu() -> bool:
    return mx.default_device().type == mx.DeviceType.gpu


def device_name() -> str:
    kind = "GPU" if on_gpu() else "CPU"
    return f"{kind} ({mx.device_info().get('device_name', 'unnamed')})"


def measure_mlx() -> Measurement:
    n = GPU_SIZE if on_gpu() else CPU_SIZE
    a, b = operands(n, n, dtype=np.float32)
    left, right = mx.array(a), mx.array(b)

    def multiply() -> mx.array:
        product = mx.matmul(left, right)
        # MLX is lazy: without this, the clock would see only the building of a graph.
        mx.eval(product)
        return product

    # The first call compiles the kernel and allocates the buffers.
    multiply()
    return measure("mx.matmul", multiply, a, b)
