"""The operators that models are made of, plain and fused, and the device that they run on."""
