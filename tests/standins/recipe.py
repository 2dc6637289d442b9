"""A recipe's program, which records how it was called and does what its `fault` parameter says.

usage: recipe.py build OUTPUT [ARGUMENT...] | verify PLAN
"""

import json
import os
import sys
import time
from pathlib import Path

step, plan = sys.argv[1], Path(sys.argv[2])
told = {name[8:]: text for name, text in os.environ.items() if name.startswith("TRTFARM_")}
fault, companions = told["PARAM_FAULT"], Path(told["COMPANIONS"])

if step == "verify":
    print("verifying on", os.environ["CUDA_VISIBLE_DEVICES"])
    if not plan.read_bytes().endswith(b"whole") or not (companions / "call.json").exists():
        sys.exit("[E] the plan does not deserialise")
    sys.exit()

if fault == "hog":
    held = b"x" * (256 << 20)
    time.sleep(600)
if fault == "hang":
    print("the build hangs", flush=True)
    time.sleep(600)
if fault == "exit":
    sys.exit("error: no such layer")

files = {name: Path(text).read_text() for name, text in told.items() if name.startswith("FILE_")}
call = {"arguments": sys.argv[3:], "told": told, "files": files}
if fault != "no_companion":
    (companions / "call.json").write_text(json.dumps(call))
version = bytes(int(number) for number in told["TARGET_TENSORRT"].split("."))
header = b"vtrt" + bytes(20) + version
spoilt = {"no_plan": b"", "garbage": bytes(64), "unloadable": header}
plan.write_bytes(spoilt.get(fault, header + Path(told["INPUT"]).read_bytes() + b"whole"))
print("Build engine successfully!")
