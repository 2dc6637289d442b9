//! How TensorRT's compiler treats each kind of operator.

use super::trace::{Operation, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The same bytes under another shape.
    View,
    /// One output element from one element of each input.
    Pointwise,
    /// Picks, repeats or reorders elements.
    Move,
    Reduce,
    Convolution,
    /// A matrix product.
    Product,
    /// A kernel of its own, which reads and writes whole tensors.
    Opaque,
}

impl Class {
    /// Whether it can be part of a generated kernel, where its result need not be stored.
    pub fn fuses(self) -> bool {
        matches!(self, Self::View | Self::Pointwise | Self::Move | Self::Reduce)
    }

    pub fn is_heavy(self) -> bool {
        matches!(self, Self::Convolution | Self::Product)
    }
}

pub fn classify(operation: &Operation, trace: &Trace) -> Class {
    let node = operation.node;
    let first = |ids: &[usize]| ids.first().map(|id| &trace.values[*id].fact);
    let is_unchanged = first(&operation.inputs)
        .zip(first(&operation.outputs))
        .is_some_and(|(x, y)| x.shape == y.shape && x.element == y.element);
    match node.operator.as_str() {
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity" | "Dropout" => Class::View,
        // Its readers take the integers, and scale them as they go.
        "DequantizeLinear" | "TRT_FP8DequantizeLinear" => Class::View,
        "Slice" | "Pad" | "Expand" | "Concat" | "Cast" if is_unchanged => Class::View,
        // Convolutions keep the channels last already.
        "Transpose" if matches!(node.integers("perm"), [0, 2, 3, 1] | [0, 3, 1, 2]) => Class::View,

        "Abs" | "Acos" | "Acosh" | "Add" | "And" | "Asin" | "Asinh" | "Atan" | "Atanh"
        | "BatchNormalization" | "Cast" | "CastLike" | "Ceil" | "Celu" | "Clip" | "Cos"
        | "Cosh" | "Div" | "Elu" | "Equal" | "Erf" | "Exp" | "Floor" | "Gelu" | "Greater"
        | "GreaterOrEqual" | "HardSigmoid" | "HardSwish" | "IsInf" | "IsNaN" | "LeakyRelu"
        | "Less" | "LessOrEqual" | "Log" | "Max" | "Mean" | "Min" | "Mish" | "Mod" | "Mul"
        | "Neg" | "Not" | "Or" | "PRelu" | "Pow" | "QuantizeLinear" | "Reciprocal" | "Relu"
        | "Round" | "Selu" | "Shrink" | "Sigmoid" | "Sign" | "Sin" | "Sinh" | "Softplus"
        | "Softsign" | "Sqrt" | "Sub" | "Sum" | "Swish" | "Tan" | "Tanh" | "ThresholdedRelu"
        | "Where" | "Xor" => Class::Pointwise,

        "Concat" | "DepthToSpace" | "Expand" | "Gather" | "GatherElements" | "GatherND" | "Pad"
        | "Resize" | "Slice" | "SpaceToDepth" | "Split" | "Tile" | "Transpose" | "Trilu"
        | "Upsample" | "OneHot" | "RotaryEmbedding" => Class::Move,

        "ArgMax" | "ArgMin" | "GlobalAveragePool" | "GlobalMaxPool" | "LayerNormalization"
        | "LogSoftmax" | "LpNormalization" | "RMSNormalization" | "Softmax" => Class::Reduce,
        name if name.starts_with("Reduce") => Class::Reduce,

        "Conv" | "ConvTranspose" | "DeformConv" => Class::Convolution,
        "MatMul" | "Gemm" | "Einsum" | "LSTM" | "GRU" | "RNN" => Class::Product,
        _ => Class::Opaque,
    }
}
