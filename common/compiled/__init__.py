"""Support for compiled code: the Numba set-up, SIMD vectors, bit sets, and the thread pool."""
