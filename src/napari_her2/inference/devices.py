"""Which processor runs a network, and at what precision."""

import os

import torch
from threadpoolctl import threadpool_limits

from napari_her2.errors import DeviceError


def choose_device(name: str = "auto") -> torch.device:
    """Find the named device. For "auto", prefer CUDA, then Apple's MPS, then the CPU."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name.lower(), name.lower())
    if wanted not in present:
        raise DeviceError(f"This computer has no device called '{name}': choose auto, {' or '.join(present)}.")
    return torch.device(wanted)


def fastest_precision(device: torch.device) -> torch.dtype:
    """Choose bfloat16 where the hardware computes in it, and else float32: emulated bfloat16 is far slower."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and _cpu_has_bfloat16()
    return torch.bfloat16 if native else torch.float32


def limit_threads(count: int) -> None:
    """Limit torch's threads for the calling thread alone. `torch.set_num_threads` would hold for later ones too."""
    torch.get_num_threads()  # a thread's first call sets its count, which would undo the limit
    threadpool_limits(count, "openmp")


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether an error from torch means that the device has run out of memory."""
    # Only CUDA's allocator raises an error of its own kind.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error).lower() for sign in signs)


def _cpu_has_bfloat16() -> bool:
    # oneDNN's own answer is also yes where it would emulate, so the instructions are checked as well.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    allowed = any(name in cap for name in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
