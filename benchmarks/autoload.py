"""What this package adds to `import torch` while MIOPEN_PY_TORCH is not set. It must be installed."""

import os
import statistics
import subprocess
import sys

from harness import meets

# What PyTorch does for each entry point that it has found.
PROGRAM = """
import importlib.metadata, time, torch
(entry_point,) = importlib.metadata.entry_points(group="torch.backends", name="miopen_py")
start = time.perf_counter()
entry_point.load()()
print(1e3 * (time.perf_counter() - start))
"""

if __name__ == "__main__":
    environment = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "MIOPEN_PY_TORCH": ""}
    times = [float(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)) for _ in range(7)]
    sys.exit(not meets("milliseconds", statistics.median(times), most=1))
