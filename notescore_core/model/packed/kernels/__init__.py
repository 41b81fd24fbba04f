"""Triton kernels for CUDA. `model/fused.py` checks them before it lets the encoder use them."""
