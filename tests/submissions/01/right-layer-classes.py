from dataclasses import dataclass

import numpy as np


@dataclass
class Norm:
    gain: np.ndarray
    eps: float

    def __call__(self, x):
        ms = np.square(x).mean(axis=-1)
        return self.gain * (x * np.expand_dims(np.reciprocal(np.sqrt(ms + np.float32(self.eps))), -1))


@dataclass
class Dense:
    weight: np.ndarray
    bias: object = None

    def __call__(self, x):
        weight = self.weight
        if self.bias is not None:
            x = np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
            weight = np.column_stack([weight, self.bias])
        return np.tensordot(x, weight, axes=(-1, 1))


rms_norm = lambda x, w, eps=1e-6: Norm(w, eps)(x)
linear = lambda x, W, b=None: Dense(W, b)(x)
embedding = lambda ids, table: table[np.expand_dims(ids, -1), np.arange(table.shape[1])]
