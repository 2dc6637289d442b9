"""The requests and events of builder.py.

`builder/protocol.rs` has their other side, and says what each field means. Both sides are tested
against `protocol.golden.json`.
"""

from typing import TYPE_CHECKING, Any, Dict, List, Optional

from farm_host.channel import Request, TypedDict

if TYPE_CHECKING:
    from typing import Literal


class ShapeRange(TypedDict):
    min: List[int]
    opt: List[int]
    max: List[int]


Profile = Dict[str, ShapeRange]


class Tensor(TypedDict):
    name: str
    dtype: str
    axes: List[Optional[int]]


class TensorFile(TypedDict):
    name: str
    dtype: str
    shape: List[int]
    path: str


class Run(TypedDict):
    profile: int
    inputs: List[TensorFile]
    folder: str


class LayerTypes(TypedDict):
    name: str
    outputs: List[str]
    precision: Optional[str]
    output_type: Optional[str]


class BuildRequest(Request):
    flavor: str
    version: str
    plugins: List[str]
    model: str
    plan: str
    compute_capability: Optional[str]
    profiles: List[Profile]
    values: Profile
    strongly_typed: bool
    io_types: Dict[str, str]
    io_formats: Dict[str, str]
    layers: List[LayerTypes]
    boundaries: List[str]
    flags: List[str]
    cleared_flags: List[str]
    workspace: Optional[int]
    open_workspace: int
    tactic_memory: Optional[int]
    tactic_sources: Dict[str, bool]
    optimization_level: Optional[int]
    aux_streams: Optional[int]
    preview: Dict[str, bool]
    profiling_verbosity: Optional[str]
    compat: Optional[str]
    dla_core: Optional[int]
    calibration_cache: Optional[str]
    calibration_data: Optional[str]
    timing_caches: List[str]
    timing_cache: str


class VerifyRequest(Request):
    flavor: str
    version: str
    plugins: List[str]
    plan: str
    allows_host_code: bool
    dla_core: Optional[int]
    runs: List[Run]
    shapes: Profile
    values: Profile
    multiples: Dict[str, List[int]]


class BenchmarkRequest(Request):
    flavor: str
    version: str
    plugins: List[str]
    plan: str
    allows_host_code: bool
    dla_core: Optional[int]
    runs: List[Run]
    shapes: Profile
    values: Profile
    multiples: Dict[str, List[int]]
    corners: List[str]
    profiled_run: Optional[int]


class Weight(TypedDict):
    name: str
    dtype: str
    path: str
    offset: int
    length: int


class RefitRequest(Request):
    flavor: str
    version: str
    plugins: List[str]
    allows_host_code: bool
    stored_plan: str
    model: str
    plan: str
    weights: List[Weight]
    changed: List[str]
    normalising: List[str]


class Refitted(TypedDict):
    event: "Literal['refitted']"
    size: int


class Timed(TypedDict):
    shapes: Dict[str, List[int]]
    median_ms: float
    p99_ms: float
    runs_per_second: float
    copy_in_ms: float
    copy_out_ms: float


class Layer(TypedDict):
    name: str
    median_ms: float
    spread_ms: float


class Benchmarked(TypedDict):
    event: "Literal['benchmarked']"
    runs: List[Timed]
    layers: List[Layer]
    layer_information: Optional[str]


class Built(TypedDict):
    event: "Literal['built']"
    size: int
    inputs: List[Tensor]
    outputs: List[Tensor]
    keeps_first_axis: Optional[bool]
    settings: Dict[str, Any]
    timing_caches_used: int


class Ran(TypedDict):
    event: "Literal['ran']"
    outputs: List[List[TensorFile]]
    io: int
    latency_ms: float
    activations: int
    weights: Optional[int]
