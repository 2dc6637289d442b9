"""Makes the stand-in NVML show memory in use, until this process ends."""

import atexit
import os
import time
from pathlib import Path


def hold(mib):
    used = Path(os.environ["STANDIN_USED"])
    used.write_text(str(mib))
    atexit.register(used.write_text, "0")
    # Long enough for the agent to take a sample.
    time.sleep(0.8)
