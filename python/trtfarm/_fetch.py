"""`trtfarm fetch`."""

from pathlib import Path
from typing import Any, Optional

from ._command import StrPath, Targets, run


def fetch(
    plan: Optional[str] = None,
    out: Optional[StrPath] = None,
    *,
    target: Targets = None,
    layout: Optional[str] = None,
    locked: bool = False,
    url: Optional[str] = None,
    token: Optional[str] = None,
    **options: Any,
) -> Path:
    """Fetches `plan`, such as "detector:prod", for this host's GPU, and returns its path.

    Without `out`, it is kept under TRTFARM_HOME. Any other flag of `trtfarm fetch` is a keyword,
    such as `limit_rate="2MiB"`.
    """
    options.update(out=out, target=target, layout=layout, locked=locked, url=url, token=token)
    return Path(run("fetch", [plan], options)[1]["path"])
