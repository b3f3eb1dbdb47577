"""Fused CPU operators: numba kernels that run on the threads of Paddle's own OpenMP pool."""
