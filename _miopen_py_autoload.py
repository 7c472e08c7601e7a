"""PyTorch calls `start` at the end of every `import torch`. It is outside the package, so as to import fast."""

import os


def start() -> None:
    if os.environ.get("MIOPEN_PY_TORCH", "").strip() not in ("", "0"):
        from miopen_py.torch.dropin.startup import from_environment

        from_environment()
