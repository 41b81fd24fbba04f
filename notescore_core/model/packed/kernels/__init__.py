"""Triton kernels for CUDA. `packed/fused.py` checks and times them before it lets the encoder use them."""
