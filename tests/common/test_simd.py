import numba
import numpy as np
import pytest

from dicegym.common.compiled.simd import write_bits


@pytest.mark.parametrize("dtype", [bool, np.float32])
@pytest.mark.parametrize("count", [1, 3, 8, 9, 35, 63])
def test_bits_are_written_in_order_and_their_neighbors_are_left_alone(count, dtype):
    @numba.njit
    def write(out, bits):
        write_bits(out, 2, bits, count)

    for bits in np.random.default_rng(0).integers(2**63, size=20):
        out = np.ones(count + 10, dtype)
        write(out, bits)
        assert out.tolist() == [1, 1, *(bits >> np.arange(count)) & 1, *[1] * 8]
