"""Gives a refittable plan the weights of another model."""

import importlib
from typing import Any, List, Set

from farm_host.channel import Events, Failure, say
from farm_host.session import Session

from .protocol import RefitRequest, Refitted, Weight


def refit(request: RefitRequest, events: Events) -> None:
    events.phase("loading the stored plan")
    session = Session(request["flavor"], request["version"], request["plugins"], events)
    trt = session.trt
    runtime = session.make_runtime()
    if request["allows_host_code"]:
        runtime.engine_host_code_allowed = True
    engine = session.load_plan(runtime, request["stored_plan"])
    refitter = trt.Refitter(engine, session.logger)
    names = set(refitter.get_all_weights())

    events.phase("refitting")
    # TensorRT reads the new weights only when it refits, so their holder must live till then.
    holder: Any
    if hasattr(trt, "OnnxParserRefitter"):
        # The parser folds a batch normalisation's weights into others, and refits those.
        check_covers(names | set(request["normalising"]), request["changed"])
        holder = trt.OnnxParserRefitter(refitter, session.logger)
        if not holder.refit_from_file(request["model"]):
            raise refusal("TensorRT could not take the model's weights")
    else:
        # Its list of missing weights can be incomplete, so it gets all that the model has.
        weights = [weight for weight in request["weights"] if weight["name"] in names]
        check_covers({weight["name"] for weight in weights}, request["changed"])
        holder = [set_weight(refitter, weight) for weight in weights]
    missing = refitter.get_missing_weights()
    if missing:
        raise refusal(f"TensorRT also needs the weight `{missing[0]}`, which the model lacks")
    if not refitter.refit_cuda_engine():
        raise refusal("TensorRT could not refit the plan")
    say(f"[trtfarm] refitted, with {len(request['changed'])} weights that had changed")

    plan = engine.serialize()
    with open(request["plan"], "wb") as file:
        file.write(plan)
    events.send(Refitted(event="refitted", size=plan.nbytes))


def refusal(summary: str) -> Failure:
    return Failure("unknown", summary)


def check_covers(refittable: Set[str], changed: List[str]) -> None:
    for name in changed:
        if name not in refittable:
            raise refusal(f"the constant `{name}` has changed, and TensorRT cannot refit it")


def set_weight(refitter: Any, weight: Weight) -> Any:
    try:
        numpy: Any = importlib.import_module("numpy")
    except ImportError:
        raise refusal("this TensorRT takes weights from NumPy, which its Python lacks") from None
    with open(weight["path"], "rb") as file:
        file.seek(weight["offset"])
        values = numpy.frombuffer(file.read(weight["length"]), weight["dtype"])
    if not refitter.set_named_weights(weight["name"], values):
        raise refusal(f"TensorRT refused the weight `{weight['name']}`")
    return values
