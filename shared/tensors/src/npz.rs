//! Reads NumPy's `.npz` and `.npy` files, and writes the former.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::path::Path;

use trtfarm_base::size::{self, GIB};
use trtfarm_core::{Code, Context, Problem, Result};
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use crate::{Array, Dtype};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The arrays are held in memory.
const MAX_BYTES: u64 = 8 * GIB;
const ADVICE: &str =
    "Save it with numpy.savez(path, **{input_name: array}), with arrays of numbers.";
/// NumPy's names for the types, less the mark of their byte order.
const CODES: [(&str, Dtype); 9] = [
    ("f8", Dtype::Float64),
    ("f4", Dtype::Float32),
    ("f2", Dtype::Float16),
    ("i8", Dtype::Int64),
    ("i4", Dtype::Int32),
    ("i2", Dtype::Int16),
    ("i1", Dtype::Int8),
    ("u1", Dtype::Uint8),
    ("b1", Dtype::Bool),
];

/// Writes what `numpy.savez` would. NumPy has no bfloat16, so that becomes float32.
pub fn write(path: &Path, arrays: &[Array]) -> Result<()> {
    let step = format!("could not write {}", path.display());
    let mut archive = zip::ZipWriter::new(File::create(path).context(&step)?);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for array in arrays {
        let known = CODES.into_iter().find(|(_, dtype)| *dtype == array.dtype);
        let (code, dtype) = known.unwrap_or(("f4", Dtype::Float32));
        let Array { name, shape, bytes, .. } = array.clone().cast(dtype);
        let axes: String = shape.iter().map(|size| format!("{size},")).collect();
        let header =
            format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({axes}), }}\n");
        archive.start_file(format!("{name}.npy"), options).context(&step)?;
        for part in
            [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &bytes]
        {
            archive.write_all(part).context(&step)?;
        }
    }
    archive.finish().map(drop).context(step)
}

pub fn read(path: &Path) -> Result<Vec<Array>> {
    let advise = |problem: Problem| {
        let hint = problem.hint.unwrap_or_else(|| ADVICE.into());
        Problem::new(problem.code, format!("{}: {}", path.display(), problem.message)).hint(hint)
    };
    arrays(path).map_err(advise)
}

fn arrays(path: &Path) -> Result<Vec<Array>> {
    let mut file =
        BufReader::new(File::open(path).or_problem(Code::BadInput, "could not be read")?);
    let mut start = [0; 6];
    let is_bare = file.read_exact(&mut start).is_ok() && start == MAGIC;
    file.rewind().context("could not be read")?;
    if is_bare {
        check_size(path.metadata().map_or(0, |metadata| metadata.len().into()))?;
        return Ok(vec![npy("arr_0", file)?]);
    }
    let mut archive =
        zip::ZipArchive::new(file).or_problem(Code::BadInput, "is not an .npz file")?;
    check_size(archive.decompressed_size().unwrap_or(0))?;
    let count = archive.len();
    let member = |index| {
        let member = archive.by_index(index).or_problem(Code::BadInput, "is damaged")?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        npy(name.strip_suffix(".npy").unwrap_or(&name), member)
    };
    (0..count).map(member).collect()
}

fn check_size(bytes: u128) -> Result<()> {
    if bytes <= MAX_BYTES.into() {
        return Ok(());
    }
    Err(Problem::new(Code::TooLarge, format!("holds over {}", size::show(MAX_BYTES)))
        .hint("Use fewer samples."))
}

/// The text of one value in a header such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn field<'a>(header: &'a str, key: &str, open: char, close: char) -> Option<&'a str> {
    let value = header.split_once(&format!("'{key}':"))?.1.trim_start();
    Some(value.strip_prefix(open)?.split_once(close)?.0)
}

fn npy(name: &str, input: impl Read) -> Result<Array> {
    let mut bytes = Vec::new();
    input
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .or_problem(Code::BadInput, format_args!("`{name}` is damaged"))?;
    let parse = || {
        let (start, length) = match *bytes.strip_prefix(MAGIC)? {
            [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
            [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            _ => return None,
        };
        let header = std::str::from_utf8(bytes.get(start..start + length)?).ok()?;
        let (order, code) = field(header, "descr", '\'', '\'')?.split_at_checked(1)?;
        let (_, dtype) = CODES.into_iter().find(|(known, _)| *known == code)?;
        let axes = field(header, "shape", '(', ')')?
            .split(',')
            .map(str::trim)
            .filter(|axis| !axis.is_empty());
        let shape: Vec<u64> =
            axes.map(|axis| axis.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        Some((start + length, dtype, shape, order == ">", header.contains("'fortran_order': True")))
    };
    let (end, dtype, shape, big_endian, column_major) = parse().ok_or_else(|| {
        Problem::input(format!("`{name}` is not an array of a standard numeric type"))
    })?;
    bytes.drain(..end);
    let mut array = Array::new(name, dtype, shape, bytes)?;
    if big_endian {
        for element in array.bytes.chunks_exact_mut(dtype.width()) {
            element.reverse();
        }
    }
    Ok(if column_major { row_major(&array) } else { array })
}

/// NumPy saves a transposed array as it lies in memory, with its first axis changing fastest.
fn row_major(array: &Array) -> Array {
    let place = |index: usize| {
        let step =
            |(rest, place): (u64, u64), axis: &u64| (rest / axis, place * axis + rest % axis);
        array.shape.iter().rev().fold((index as u64, 0), step).1 as usize
    };
    Array::from_values(
        &array.name,
        array.dtype,
        array.shape.clone(),
        (0..array.count()).map(|index| array.get(place(index))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(descr: &str, fortran: &str, data: &[u8]) -> Result<Vec<f64>> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (2, 3), }}\n");
        let bytes = [MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), data].concat();
        npy("x", &bytes[..]).map(|array| array.values().collect())
    }

    #[test]
    fn every_layout_reads_as_the_same_array() {
        let expected = Ok(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_eq!(saved("|u1", "False", &[1, 2, 3, 4, 5, 6]), expected);
        assert_eq!(saved("|u1", "True", &[1, 4, 2, 5, 3, 6]), expected);
        assert_eq!(saved(">i2", "False", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6]), expected);
        assert!(saved("|O", "False", &[0; 48]).is_err() && saved("|u1", "False", &[0; 5]).is_err());
    }
}
