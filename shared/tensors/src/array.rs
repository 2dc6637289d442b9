//! A tensor in memory.

use std::io::Read;

use half::{bf16, f16};
use trtfarm_core::{Code, Context, Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    Float64,
    Float32,
    Float16,
    Bfloat16,
    Int64,
    Int32,
    Int16,
    Int8,
    Uint8,
    Bool,
}

const DTYPES: [(Dtype, &str, usize); 10] = [
    (Dtype::Float64, "float64", 8),
    (Dtype::Float32, "float32", 4),
    (Dtype::Float16, "float16", 2),
    (Dtype::Bfloat16, "bfloat16", 2),
    (Dtype::Int64, "int64", 8),
    (Dtype::Int32, "int32", 4),
    (Dtype::Int16, "int16", 2),
    (Dtype::Int8, "int8", 1),
    (Dtype::Uint8, "uint8", 1),
    (Dtype::Bool, "bool", 1),
];

impl Dtype {
    pub fn parse(name: &str) -> Result<Self> {
        DTYPES.iter().find(|(_, known, _)| *known == name).map(|(dtype, ..)| *dtype).ok_or_else(
            || {
                Problem::new(
                    Code::Unsupported,
                    format!("tensors of type {name} cannot be made or compared"),
                )
                .hint(
                    "Give the model inputs and outputs of a standard float, integer or bool type.",
                )
            },
        )
    }

    pub fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// In bytes.
    pub fn width(self) -> usize {
        DTYPES[self as usize].2
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float64 | Self::Float32 | Self::Float16 | Self::Bfloat16)
    }
}

/// Elements in row-major order, little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Array {
    /// Refuses bytes that are not what the type and shape call for.
    pub fn new(name: &str, dtype: Dtype, shape: Vec<u64>, bytes: Vec<u8>) -> Result<Self> {
        check_size(name, dtype, &shape, bytes.len() as u64)?;
        Ok(Self { name: name.to_owned(), dtype, shape, bytes })
    }

    pub fn from_values(
        name: &str,
        dtype: Dtype,
        shape: Vec<u64>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        let count = shape.iter().product::<u64>() as usize;
        let mut bytes = Vec::with_capacity(count * dtype.width());
        for value in values.into_iter().take(count) {
            match dtype {
                Dtype::Float64 => bytes.extend(value.to_le_bytes()),
                Dtype::Float32 => bytes.extend((value as f32).to_le_bytes()),
                Dtype::Float16 => bytes.extend(f16::from_f64(value).to_le_bytes()),
                Dtype::Bfloat16 => bytes.extend(bf16::from_f64(value).to_le_bytes()),
                Dtype::Int64 => bytes.extend((value as i64).to_le_bytes()),
                Dtype::Int32 => bytes.extend((value as i32).to_le_bytes()),
                Dtype::Int16 => bytes.extend((value as i16).to_le_bytes()),
                Dtype::Int8 => bytes.extend((value as i8).to_le_bytes()),
                Dtype::Uint8 => bytes.push(value as u8),
                Dtype::Bool => bytes.push(u8::from(value != 0.0)),
            }
        }
        Self { name: name.to_owned(), dtype, shape, bytes }
    }

    pub fn count(&self) -> usize {
        self.bytes.len() / self.dtype.width()
    }

    pub fn get(&self, index: usize) -> f64 {
        fn take<const N: usize>(bytes: &[u8], index: usize) -> [u8; N] {
            bytes.as_chunks().0[index]
        }
        let bytes = &self.bytes;
        match self.dtype {
            Dtype::Float64 => f64::from_le_bytes(take(bytes, index)),
            Dtype::Float32 => f32::from_le_bytes(take(bytes, index)).into(),
            Dtype::Float16 => f16::from_le_bytes(take(bytes, index)).into(),
            Dtype::Bfloat16 => bf16::from_le_bytes(take(bytes, index)).into(),
            Dtype::Int64 => i64::from_le_bytes(take(bytes, index)) as f64,
            Dtype::Int32 => i32::from_le_bytes(take(bytes, index)).into(),
            Dtype::Int16 => i16::from_le_bytes(take(bytes, index)).into(),
            Dtype::Int8 => (bytes[index] as i8).into(),
            Dtype::Uint8 | Dtype::Bool => bytes[index].into(),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.count()).map(|index| self.get(index))
    }

    pub fn has_nan(&self) -> bool {
        self.values().any(f64::is_nan)
    }

    #[must_use]
    pub fn cast(self, dtype: Dtype) -> Self {
        if dtype == self.dtype {
            self
        } else {
            Self::from_values(&self.name, dtype, self.shape.clone(), self.values())
        }
    }
}

fn check_size(name: &str, dtype: Dtype, shape: &[u64], bytes: u64) -> Result<()> {
    let size = shape.iter().try_fold(dtype.width() as u64, |size, axis| size.checked_mul(*axis));
    if size == Some(bytes) {
        return Ok(());
    }
    let message = format!("`{name}` has {bytes} bytes, which is not {} {shape:?}", dtype.name());
    Err(Problem::input(message).hint("Its file is cut short or damaged. Write it again."))
}

/// A multiple of every type's width.
const PIECE: u64 = 1 << 20;

/// [`Array::has_nan`] of a tensor that is never in memory whole.
pub fn has_nan(name: &str, dtype: Dtype, shape: &[u64], mut elements: impl Read) -> Result<bool> {
    let (mut size, mut found) = (0, false);
    let mut piece = Array { name: name.to_owned(), dtype, shape: Vec::new(), bytes: Vec::new() };
    loop {
        piece.bytes.clear();
        let read = elements.by_ref().take(PIECE).read_to_end(&mut piece.bytes);
        match read.context(format!("could not read `{name}`"))? {
            0 => break,
            bytes => size += bytes as u64,
        }
        found = found || piece.has_nan();
    }
    check_size(name, dtype, shape, size)?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nan_is_found_in_the_last_piece_and_a_short_file_is_refused() {
        let count = PIECE;
        let ending_in = |last: f64| {
            let values = std::iter::repeat_n(1.0, count as usize - 1).chain([last]);
            Array::from_values("x", Dtype::Float16, vec![count], values).bytes
        };
        let found = |bytes: &[u8]| has_nan("x", Dtype::Float16, &[count], bytes);
        assert_eq!(found(&ending_in(f64::NAN)), Ok(true));
        assert_eq!(found(&ending_in(2.0)), Ok(false));
        assert!(found(&ending_in(2.0)[2..]).unwrap_err().message.contains("2097150 bytes"));
    }

    #[test]
    fn every_type_holds_what_it_was_given() {
        for (dtype, name, width) in DTYPES {
            let array = Array::from_values("x", dtype, vec![2], [1.0, 0.0]);
            assert_eq!(
                (array.values().collect::<Vec<_>>(), array.bytes.len()),
                (vec![1.0, 0.0], 2 * width)
            );
            assert_eq!((Dtype::parse(name), dtype.name()), (Ok(dtype), name));
        }
    }
}
