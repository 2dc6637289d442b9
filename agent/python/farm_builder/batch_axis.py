"""Asks TensorRT whether the first axis of a network is a batch. A model's axis names may lie."""

from typing import Any, Dict, List, Optional

from .protocol import Profile

Shapes = List[List[int]]


def keeps_first_axis(
    inputs: List[Any], outputs: List[Any], profiles: List[Profile]
) -> Optional[bool]:
    """Whether every output has the inputs' first axis as its own first axis, and as no other.

    None where that cannot be told. It leaves the shapes of the network's inputs changed."""
    if not profiles or not all(shares_first_axis(inputs, profile) for profile in profiles):
        return None
    ranges = [profile[inputs[0].name] for profile in profiles]
    sizes = [{max(each["min"][0], 1), each["max"][0]} for each in ranges]
    if len(set().union(*sizes)) < 2:
        return None
    verdicts = []
    for profile, batches in zip(profiles, sizes):
        # With the other axes at one end only, an output could match the batch by chance.
        smallest = {name: each["min"] for name, each in profile.items()}
        largest = {name: each["max"] for name, each in profile.items()}
        for shapes in [smallest] if is_same_item(smallest, largest) else [smallest, largest]:
            found = {batch: output_shapes(inputs, outputs, shapes, batch) for batch in batches}
            verdicts.append(judge(found))
    if False in verdicts:
        return False
    return None if None in verdicts else True


def shares_first_axis(inputs: List[Any], profile: Profile) -> bool:
    if any(tensor.is_shape_tensor or tensor.name not in profile for tensor in inputs):
        return False
    return len({(each["min"][0], each["max"][0]) for each in profile.values()}) == 1


def is_same_item(one: Dict[str, List[int]], other: Dict[str, List[int]]) -> bool:
    return all(one[name][1:] == other[name][1:] for name in one)


def output_shapes(
    inputs: List[Any], outputs: List[Any], shapes: Dict[str, List[int]], batch: int
) -> Optional[Shapes]:
    for tensor in inputs:
        tensor.shape = [batch, *shapes[tensor.name][1:]]
    try:
        return [list(tensor.shape) for tensor in outputs]
    except (RuntimeError, ValueError):
        # The network is not valid at these shapes. Which error says so depends on the version.
        return None


def judge(found: Dict[int, Optional[Shapes]]) -> Optional[bool]:
    """`found` has the outputs' shapes at each batch. A size that depends on the data is -1."""
    known = {batch: shapes for batch, shapes in found.items() if shapes is not None}
    if len(known) < len(found):
        # Each item is valid, so a batch of them would be too.
        return False
    firsts = [(batch, shape[:1]) for batch, shapes in known.items() for shape in shapes]
    if any(first not in ([batch], [-1]) for batch, first in firsts):
        return False
    items = [[shape[1:] for shape in shapes] for shapes in known.values()]
    if any(item != items[0] for item in items):
        return False
    return None if any(first == [-1] for _, first in firsts) else True
