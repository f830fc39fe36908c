"""Random arguments for a check."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator, default_rng  # now: loaded lazily, it can swallow a Ctrl-C


class Inputs:
    """Drawn from the seed and the check's own name, so a check run alone sees the same numbers."""

    def __init__(self, seed: int, check: str) -> None:
        self._key = f"{seed}/{check}".encode()

    @cached_property
    def rng(self) -> Generator:
        return default_rng(int.from_bytes(hashlib.sha256(self._key).digest()))

    def normal(
        self, *shape: int, std: float = 1.0, mean: float = 0.0, dtype: type = np.float32
    ) -> np.ndarray:
        return np.asarray(self.rng.normal(mean, std, shape), dtype)

    def uniform(self, *shape: int, std: float = 1.0) -> np.ndarray:
        """float32 around 0. It has no outliers, and is ten times quicker to draw than `normal`."""
        values = self.rng.random(shape, np.float32)
        values -= 0.5
        values *= std * 12**0.5
        return values

    def small(self, *shape: int, dtype: type = np.float32) -> np.ndarray:
        """Whole numbers from -4 to 4 for an example: none is 0, and few are alike."""
        choices = np.resize(self.rng.permutation([1, 2, 3, 4, -1, -2, -3, -4]), math.prod(shape))
        return self.rng.permutation(choices).reshape(shape).astype(dtype)

    def integers(self, low: int, high: int, *shape: int) -> np.ndarray:
        """int64, from `low` to `high` inclusive."""
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True))

    def random_bytes(self, *shape: int) -> np.ndarray:
        """uint8, and far quicker to draw than `integers`."""
        size = math.prod(shape)
        words = np.asarray(self.rng.bit_generator.random_raw(size // 8 + 1))
        return words.view(np.uint8)[:size].reshape(shape)

    def integer(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def choice[T](self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    @staticmethod
    def transposed(array: np.ndarray) -> np.ndarray:
        """The same values, with the axes in the opposite order in memory."""
        return np.asfortranarray(array)

    @staticmethod
    def spaced(array: np.ndarray) -> np.ndarray:
        """The same values, as every second entry of a wider array."""
        return np.repeat(array, 2, axis=-1)[..., ::2]
