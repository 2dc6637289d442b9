"""Writes what the tests of the bindings need beyond the usual models, into the current folder."""

import numpy as np
import onnx

NONZERO = """
<ir_version: 8, opset_import: ["": 17]>
nonzero (float[4, 8] x) => (int64[2, count] found) {
    half = Constant<value = float {0.5}>()
    is_large = Greater(x, half)
    found = NonZero(is_large)
}
"""

onnx.save(onnx.parser.parse_model(NONZERO), "nonzero.onnx")
# Two batches of two rows for lookup.onnx. The first sums to 6, and the second to 12.
np.savez("tokens.npz", ids=np.array([[0] * 6, [1] * 6, [1] * 6, [1] * 6], np.int64))


def clipped(name, seed, top=6.0, gain=1.0, more=""):
    text = f"""
    <ir_version: 8, opset_import: ["": 17]>
    clipped (float[batch, 3, 16, 16] x) => (float[batch, 8, 14, 14] y) {{
        features = Conv(x, weight)
        bounded = Clip(features, low, top)
        {more or "changed = Identity(bounded)"}
        y = Mul(changed, gain)
    }}
    """
    model = onnx.parser.parse_model(text)
    weight = np.random.default_rng(seed).standard_normal((8, 3, 3, 3))
    for key, value in {"weight": weight, "low": 0.0, "top": top, "gain": gain}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(value), key))
    onnx.save(model, f"{name}.onnx")


clipped("clipped", 1)
clipped("clipped_retrained", 2)
# No comparison could tell either of these from a plan with the old constant.
clipped("clipped_higher", 3, top=6.00001)
clipped("clipped_louder", 4, gain=1.00001)
clipped("clipped_longer", 1, more="changed = Sqrt(bounded)")
