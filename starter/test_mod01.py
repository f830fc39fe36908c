"""Your own oracle tests for module 01 (section 1.7). They carry no points.

`make mytests MOD=01` runs them against a correct implementation, where they must pass, and then
against each known mistake, and tells you which mistakes they let through.
`.venv/bin/pytest starter/test_mod01.py` runs them against your own mod01_ops.py.

Add tests for all three operators. For each, ask which input would show a mistake.
"""

import numpy as np
import torch
import torch.nn.functional as F
from mod01_ops import embedding, linear, rms_norm


def test_rms_norm_matches_torch() -> None:
    """Worked example: fix the seed, share the inputs, check shape and dtype, then the values."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((10, 1024), dtype=np.float32)
    w = np.ones(1024, dtype=np.float32)

    # The oracle works in float64, so that the error measured is yours. Its default eps differs.
    expected = F.rms_norm(torch.tensor(x).double(), (1024,), torch.tensor(w).double(), eps=1e-6)
    got = rms_norm(x, w)

    assert got.shape == x.shape
    assert got.dtype == np.float32
    # A float32 sum of 1024 terms errs by about 1.2e-7 * sqrt(1024) = 4e-6.
    np.testing.assert_allclose(got, expected.numpy(), rtol=0, atol=1e-5)
