"""The kernels compile to machine code for real GPUs. That takes no GPU, only its name."""

import os
from types import SimpleNamespace

import pytest
import torch

from notescore_core.model.packed.packing import Packing
from tests.model.parity import random_batch

triton = pytest.importorskip("triton", reason="Triton runs on Linux only")

from triton.backends.compiler import GPUTarget  # noqa: E402

from notescore_core.model.packed.kernels import attention, pointwise  # noqa: E402

SHARED_MEMORY = 48 * 1024  # what every CUDA GPU gives a program


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter compiles nothing")
@pytest.mark.parametrize("architecture", [80, 90])
def test_every_launch_compiles_within_shared_memory(architecture, monkeypatch):
    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{architecture}",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    compiled, run = [], triton.JITFunction.run
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(
        triton.JITFunction, "run", lambda *args, **options: compiled.append(run(*args, **options | {"warmup": True}))
    )

    packing = Packing(random_batch([200, 100]), torch.device("cpu"))
    for heads, size, relative in (16, 64, True), (12, 32, False):  # deberta-v3-large and MiniLM
        qkv, distances = torch.zeros(300, 3, heads, size), torch.zeros(401, 2, heads, size)
        attention.attend(qkv.half(), distances.half() if relative else None, packing, 0.0)
        attention.attend(
            qkv.bfloat16().requires_grad_(), distances.bfloat16() if relative else None, packing, 0.1
        ).sum().backward()
        hidden = torch.zeros(300, heads * size).half()
        pointwise.add_norm(torch.nn.LayerNorm(heads * size).half(), hidden, hidden)

    assert len({kernel.name for kernel in compiled}) == 5
    for kernel in compiled:
        assert f".target sm_{architecture}" in kernel.asm["ptx"]
        assert kernel.asm["cubin"]
        assert kernel.metadata.shared <= SHARED_MEMORY, kernel.name
