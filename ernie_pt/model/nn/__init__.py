"""The networks, as Paddle layers."""
