//! Reads what `--exportOutput` writes. It looks like JSON, but names are not escaped, and `nan`
//! and `inf` stand bare.

#[derive(Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub shape: Vec<u64>,
    /// Little-endian float32, whatever the type in the plan.
    pub bytes: Vec<u8>,
}

/// What lies before `"KEY" : OPENING`, and what follows it.
fn field<'a>(text: &'a str, key: &str, opening: char) -> Option<(&'a str, &'a str)> {
    let (before, after) = text.split_once(&format!("\"{key}\""))?;
    Some((before, after.trim_start().strip_prefix(':')?.trim_start().strip_prefix(opening)?))
}

/// The first output in `text`, and what follows it.
fn output(text: &str) -> Option<(Output, &str)> {
    let (name, rest) = field(field(text, "name", '"')?.1, "dimensions", '"')?;
    let (name, (dimensions, rest)) = (name.rsplit_once('"')?.0, rest.split_once('"')?);
    let shape: Vec<u64> = match dimensions {
        "" | "scalar" => Vec::new(),
        sizes => sizes.split('x').map(|size| size.parse().ok()).collect::<Option<_>>()?,
    };
    let (values, rest) = field(rest, "values", '[')?.1.split_once(']')?;
    let mut bytes = Vec::new();
    for value in values.split(',').map(str::trim).filter(|value| !value.is_empty()) {
        // Windows writes `-nan(ind)`.
        bytes.extend(value.split('(').next()?.parse::<f32>().ok()?.to_le_bytes());
    }
    let expected = shape.iter().try_fold(4u64, |product, size| product.checked_mul(*size))?;
    (bytes.len() as u64 == expected).then(|| (Output { name: name.into(), shape, bytes }, rest))
}

/// Every output, unless there is none or any is not whole.
pub fn parse(mut text: &str) -> Option<Vec<Output>> {
    let mut outputs = Vec::new();
    while text.contains('{') {
        let (next, rest) = output(text)?;
        outputs.push(next);
        text = rest;
    }
    let is_closed = text.trim_end().ends_with(']');
    (is_closed && !outputs.is_empty()).then_some(outputs)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPORT: &str = r#"[
  { "name" : "a "b"\c, d"
  , "dimensions" : "2x3"
  , "values" : [ 1, -2.5e-07, nan, -nan(ind), inf, -inf ]
  }
, {"name": "count", "dimensions": "", "values": [7]}
, {"name": "none", "dimensions": "0x4", "values": [ ]}
]"#;

    #[test]
    fn odd_names_and_values_that_are_not_finite_are_read() {
        let outputs = parse(EXPORT).unwrap();
        let described: Vec<_> = outputs.iter().map(|o| (o.name.as_str(), &o.shape[..])).collect();
        assert_eq!(described, [(r#"a "b"\c, d"#, &[2, 3][..]), ("count", &[]), ("none", &[0, 4])]);
        let values = outputs[0].bytes.as_chunks().0.iter().map(|b| f32::from_le_bytes(*b));
        assert_eq!(format!("{:?}", Vec::from_iter(values)), "[1.0, -2.5e-7, NaN, NaN, inf, -inf]");
    }

    #[test]
    fn an_export_that_is_not_whole_is_refused() {
        let cut = &EXPORT[..EXPORT.len() - 1];
        for text in ["", "[]", &EXPORT[..90], cut, &EXPORT.replace("2x3", "2x4")] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
