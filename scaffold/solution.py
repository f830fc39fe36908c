"""Module @NN@: @TITLE@.

Lesson: modules/@FOLDER@/README.md. Grade with `make grade MOD=@NN@`.

Rules for every function:
- NumPy and the standard library only, all in this one file.
- Change neither the arguments nor the result of an earlier call.
"""

import numpy as np


def leaky_relu(x: np.ndarray, slope: float = 0.01) -> np.ndarray:
    """Keep the positive entries, and multiply the others by `slope` (section @N@.1).

    x: any shape, float32
    Returns the shape of x, float32.
    """
    return np.where(x > 0, x, slope * x)
