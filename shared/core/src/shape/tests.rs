use super::*;

fn input(name: &str, axes: &str) -> Tensor {
    let axis = |text: &str| match text.parse() {
        Ok(size) => Axis::Fixed(size),
        Err(_) if text == "_" => Axis::Unnamed,
        Err(_) => Axis::Named(text.into()),
    };
    Tensor { name: name.into(), dtype: "float32".into(), axes: axes.split(' ').map(axis).collect() }
}

fn apply(inputs: &[Tensor], shapes: &[&str], dims: &[&str]) -> Result<Profile> {
    let shapes: Vec<_> = shapes.iter().map(|text| text.parse().unwrap()).collect();
    let dims: Vec<_> = dims.iter().map(|text| text.parse().unwrap()).collect();
    resolve(inputs, &shapes, &dims)
}

#[test]
fn a_range_is_tuned_for_its_top_unless_told() {
    assert_eq!("1..16".parse(), Ok(Extent { min: 1, opt: 16, max: 16 }));
    assert_eq!("1..8..16".parse(), Ok(Extent { min: 1, opt: 8, max: 16 }));
    for text in ["", "0", "-1", "8..1", "1..9..8", "1..2..3..4", "1.5", "1..", "4294967296"] {
        assert!(text.parse::<Extent>().is_err(), "{text}");
    }
}

#[test]
fn pasted_shapes_read_like_typed_ones() {
    for text in ["1x3x8", "1X3X8", "1×3×8", "[1, 3, 8]", "(1,3,8)", " 1 x 3 x 8 "] {
        assert_eq!(text.parse::<Shape>().unwrap().to_string(), "1x3x8");
    }
}

#[test]
fn names_may_hold_any_punctuation() {
    for name in ["onnx::Conv_1", "input_1:0", "model/focal", "a=b", "a,b"] {
        let profile = apply(&[input(name, "n 3")], &[&format!("{name}=1..4x3")], &[]).unwrap();
        assert_eq!(profile[name].to_string(), "1..4x3");
    }
}

#[test]
fn spellings_of_one_request_resolve_alike() {
    let inputs = [input("ids", "batch 128"), input("scale", "1")];
    let by_dim = apply(&inputs, &[], &["batch=1..8"]);
    assert_eq!(by_dim, apply(&inputs, &["scale=1", "ids:1..8..8x128"], &[]));
    assert_eq!(by_dim.unwrap().len(), 1);
}

#[test]
fn mistakes_are_named_with_the_real_inputs() {
    let inputs = [input("images", "batch 3 _"), input("mask", "batch width")];
    for (shapes, dims, expected) in [
        (&["image=1x3x8"][..], &[][..], "Did you mean `images`?"),
        (&[], &["bacth=1"], "Did you mean `batch`?"),
        (&["images=1x3"], &[], "has 3 axes"),
        (&["images=1x4x8"], &[], "fixed size 3"),
        (&[], &["batch=1", "batch=2"], "set twice"),
        (&[], &["batch=1"], "`--shape images=Nx3xN --dim width=N`"),
    ] {
        let problem = apply(&inputs, shapes, dims).unwrap_err();
        assert_eq!(problem.code, Code::BadShapes);
        assert!(problem.to_string().contains(expected), "{problem}");
    }
}

#[test]
fn only_names_that_would_force_a_false_equality_are_hidden() {
    let inputs = [input("a", "batch ? len"), input("b", "batch len"), input("c", "side side")];
    let profile = apply(&inputs, &["a=2x4x5", "b=2x6", "c=1..9x1..9"], &[]).unwrap();
    assert_eq!(join(misleading_names(&inputs, &[profile]), " "), "? len side");
}

#[test]
fn buffer_sizes_follow_axis_names_or_are_unknown() {
    let profile = apply(&[input("x", "batch 3")], &[], &["batch=1..8"]).unwrap();
    let with_output = |axes| largest_bytes(&[input("x", "batch 3"), input("y", axes)], &profile);
    assert_eq!(with_output("batch 10"), Some(4 * (24 + 80)));
    assert_eq!(with_output("boxes 4"), None);
}
