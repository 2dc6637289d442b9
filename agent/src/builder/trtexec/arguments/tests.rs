use super::*;
use crate::builder::protocol::TensorFile;

const VERSIONS: [&str; 10] = [
    "8.0.1.6",
    "8.2.1.8",
    "8.4.1.5",
    "8.5.3.1",
    "8.6.1.6",
    "9.3.0.1",
    "10.0.1.6",
    "10.9.0.34",
    "10.16.0.72",
    "11.0.0.1",
];

fn target(version: &str, l4t: Option<&str>) -> Target {
    let facts = json!({"kind": "device", "gpu": "G", "compute_capability": "8.7",
        "flavor": "tensorrt", "tensorrt": version, "l4t": l4t});
    serde_json::from_value(facts).unwrap()
}

fn build(version: &str, options: Value, change: fn(&mut Request<'_>)) -> Result<String> {
    let options: Options = serde_json::from_value(options).unwrap();
    let mut request = Request {
        target: &target(version, options.dla.map(|_| "36.3")),
        options: &options,
        model: "m.onnx",
        typing: &Typing::FP32,
        interface: Interface { inputs: &[], outputs: &[] },
        precisions: Vec::new(),
        open_workspace: 256 * MIB,
        calibration_cache: None,
        calibration_data: false,
        plugins: Vec::new(),
    };
    change(&mut request);
    request.arguments().map(|words| words[3..].join(" "))
}

#[test]
fn each_version_gets_its_own_spelling() {
    let plugin: fn(&mut Request<'_>) = |request| {
        request.plugins = vec![Plugin { path: "companions/p.so".into(), waits_to_be_asked: false }];
    };
    for (version, expected) in [
        ("8.2.1.8", "--buildOnly --workspace=2048 --plugins=companions/p.so"),
        ("8.5.3.1", "--buildOnly --memPoolSize=workspace:2048 --plugins=companions/p.so"),
        ("8.6.1.6", "--skipInference --memPoolSize=workspace:2048 --staticPlugins=companions/p.so"),
    ] {
        assert_eq!(build(version, json!({"workspace": 2048 * MIB}), plugin).unwrap(), expected);
    }
    let asked: fn(&mut Request<'_>) = |request| {
        request.plugins = vec![Plugin { path: "p.so".into(), waits_to_be_asked: true }];
    };
    assert_eq!(
        build("10.3.0.26", json!({}), asked).unwrap(),
        "--skipInference --dynamicPlugins=p.so"
    );
    assert_eq!(build("8.0.1.6", json!({}), |_| {}).unwrap(), "--buildOnly --workspace=256");
    assert_eq!(build("8.4.1.5", json!({}), |_| {}).unwrap(), "--buildOnly");
}

#[test]
fn shapes_follow_their_profile_and_names_stay_bare() {
    let profiles = json!({"profiles": [{"input:0": "1..2..4x3", "b": "5"}, {"input:0": "8x3"}]});
    assert_eq!(
        build("10.0.1.6", profiles, |_| {}).unwrap(),
        "--skipInference --profile=0 --minShapes=b:5,input:0:1x3 --optShapes=b:5,input:0:2x3 \
         --maxShapes=b:5,input:0:4x3 --profile=1 --minShapes=input:0:8x3 \
         --optShapes=input:0:8x3 --maxShapes=input:0:8x3"
    );
}

#[test]
fn every_option_reaches_the_command_line() {
    let options = json!({"tactic_sources": {"cudnn": false, "cublas_lt": true}, "no_tf32": true,
        "optimization_level": 5, "compat": "same-cc", "version_compatible": true});
    let int8: fn(&mut Request<'_>) = |request| {
        request.precisions = vec![Precision::Int8];
        request.calibration_cache = Some("c".into());
    };
    assert_eq!(
        build("10.9.0.34", options, int8).unwrap(),
        "--skipInference --int8 --calib=c --tacticSources=+CUBLAS_LT,-CUDNN \
         --builderOptimizationLevel=5 --noTF32 \
         --hardwareCompatibilityLevel=sameComputeCapability --versionCompatible"
    );
    let dla = json!({"dla": {"core": 1, "gpu_fallback": true}});
    assert_eq!(
        build("8.6.2.3", dla, |request| request.precisions = vec![Precision::Fp16]).unwrap(),
        "--skipInference --fp16 --allowGPUFallback --useDLACore=1"
    );
}

#[test]
fn what_a_version_cannot_do_is_refused() {
    type Change = fn(&mut Request<'_>);
    let cases: [(Value, Change, &str); 10] = [
        (json!({"profiles": [{"x": "1"}, {"x": "2"}]}), |_| {}, "nnnnnyyyyy"),
        (json!({"profiles": [{"a,b": "1"}]}), |_| {}, "nnnnnnnnnn"),
        (json!({"workspace": MIB + 1}), |_| {}, "nnnnnnnnnn"),
        (json!({"optimization_level": 0}), |_| {}, "nnnnyyyyyy"),
        (json!({"compat": "ampere+"}), |_| {}, "nnnnyyyyyy"),
        (json!({"tactic_sources": {"cudnn": false}}), |_| {}, "yyyyyyyyyy"),
        (json!({}), |r| r.calibration_data = true, "nnnnnnnnnn"),
        (json!({}), |r| r.calibration_cache = Some("c".into()), "yyyyyyyyyn"),
        (json!({}), |r| r.precisions = vec![Precision::Int8], "nnnnnnnnnn"),
        (json!({}), |r| r.precisions = vec![Precision::Bf16], "nnnnnyyyyy"),
    ];
    for (options, change, expected) in cases {
        let answer = |version| match build(version, options.clone(), change) {
            Ok(_) => 'y',
            Err(problem) if problem.code == Code::Unsupported => 'n',
            Err(_) => '?',
        };
        assert_eq!(String::from_iter(VERSIONS.map(answer)), expected, "{options}");
    }
}

#[test]
fn a_run_names_its_profile_its_dynamic_shapes_and_every_input() {
    let options = json!({"profiles": [{"x": "1..64x3"}, {"x": "2..4x3"}]});
    let options: Options = serde_json::from_value(options).unwrap();
    let input = |name: &str| TensorFile {
        name: name.into(),
        dtype: "float32".into(),
        shape: vec![2, 3],
        path: format!("r/{name}.raw"),
    };
    let second = Run { profile: 1, inputs: vec![input("x"), input("fixed")], folder: "r".into() };
    assert_eq!(
        run(&target("11.0.0.1", None), &options, &[], &second, &BTreeMap::new()).unwrap()[3..]
            .join(" "),
        "--includeDataTransfers --noCudaGraph --noSpinWait --useProfile=1 --shapes=x:2x3 \
         --loadInputs=x:r/x.raw,fixed:r/fixed.raw"
    );
    assert!(run(&target("8.6.1.6", None), &options, &[], &second, &BTreeMap::new()).is_err());
    let largest = run_largest(&target("10.0.1.6", None), &options, &[]).unwrap();
    assert_eq!(largest[3..], ["--shapes=x:64x3"]);
}
