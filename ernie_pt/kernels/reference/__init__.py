"""Every operator in plain Paddle, which defines what its fused versions must compute."""
