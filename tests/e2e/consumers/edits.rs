//! A user's own settings, and their edits to the files that `fetch` wrote.

use super::{DEEPSTREAM, TRITON, config, forget_fetches};
use crate::support::*;

const DELAY: &str = "dynamic_batching { max_queue_delay_microseconds: 100 }\n";

/// What the first release wrote for conv.onnx and yolo.onnx, each with a batch of 1 to 4.
const FIRST_PBTXT: &str = r#"# Written by trtfarm.
name: "m"
platform: "tensorrt_plan"
max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: [ 3, 16, 16 ] }
output { name: "y" data_type: TYPE_FP32 dims: [ 32, 16, 16 ] }
"#;
const FIRST_NVINFER: &str = r#"# Written by trtfarm. With no onnx-file, a mismatch fails where it would start a rebuild.
[property]
model-engine-file=yolo.engine
batch-size=4
network-mode=0
infer-dims=3;32;64
output-blob-names=out\s"0"\n\;é\\
labelfile-path=yolo.labels.txt
num-detected-classes=2
"#;

fn release(user: &User, model: &str, batch: &str) {
    user.build(&format!("{model}.onnx --dim batch={batch} -t rtx-sm86 --name m"), 0);
}

fn append(user: &User, file: &str, line: &str) {
    user.write(file, user.text(file) + line);
}

#[test]
fn an_edit_stops_a_fetch_before_it_downloads_until_the_settings_have_it() {
    let farm = Farm::start();
    let _agent = farm.agent("1.7");
    let ci = farm.submitter();
    let proxy = Nginx::start(&format!("location / {{ proxy_pass {}; }}", farm.url));
    let device = proxy.trusted_by(farm.admit(User::new(), "fetch")).with("TRTFARM_URL", &proxy.url);
    let fetch = format!("fetch m {TRITON} --on-change echo␣>>restarts");
    release(&ci, "conv", "1..4");
    device.run(&fetch, 0);
    append(&device, "repo/m/config.pbtxt", DELAY);
    let files = || ["config.pbtxt", "1/model.plan"].map(|it| device.read(&format!("repo/m/{it}")));
    let edited = files();

    let refusal = device.refusal(&fetch, 2, "bad_input");
    for part in ["repo/m/config.pbtxt has been edited", "--settings", "delete it"] {
        assert_has(&refusal, part);
    }
    let downloads = proxy.count("/chunks/");
    assert!(downloads > 0);
    release(&ci, "retrained", "1..4");
    forget_fetches(&device);
    assert_has(&device.refusal(&format!("{fetch} --force"), 2, "bad_input"), "has been edited");
    let fetch = format!("{fetch} --settings own.pbtxt");
    device.write("own.pbtxt", "instance_group { count: 2 }");
    assert_has(&device.refusal(&fetch, 2, "bad_input"), "has been edited");
    assert!(files() == edited);
    assert_eq!((proxy.count("/chunks/"), device.text("restarts").len()), (downloads, 1));

    // As Notepad saves it.
    device.write("own.pbtxt", format!("\u{feff}# ours\n{DELAY}").replace('\n', "\r\n"));
    assert_eq!(device.json(&fetch, 0)["changed"], true);
    let delay = || {
        config(&device, "m/config.pbtxt")["dynamic_batching"]["max_queue_delay_microseconds"]
            .clone()
    };
    assert_eq!(delay(), "100");
    assert_eq!(device.json(&fetch, 0)["changed"], false);
    device.write("own.pbtxt", DELAY.replace("100", "200"));
    let again = device.json(&fetch, 0);
    assert_eq!((&again["changed"], &again["downloaded_bytes"]), (&true.into(), &0.into()));
    assert_eq!((delay(), device.text("restarts").len()), ("200".into(), 3));

    device.write("repo/m/config.pbtxt", "backend: \"onnxruntime\"");
    assert_has(&device.refusal(&fetch, 2, "bad_input"), "was not written by trtfarm");
    std::fs::remove_file(device.path("repo/m/config.pbtxt")).unwrap();
    device.run(&fetch, 0);
    assert_eq!(delay(), "200");
    let forgetful = device.run(&format!("fetch m {TRITON}"), 0);
    assert_has(&forgetful.stderr, "loses the settings of an earlier fetch");
}

#[test]
fn the_first_releases_files_are_updated_unless_they_were_edited() {
    let user = User::with_tensorrt();
    let fetch = format!("fetch m {TRITON}");
    release(&user, "conv", "1..4");
    user.run(&fetch, 0);
    forget_fetches(&user);
    release(&user, "retrained", "1..8");
    for edited in [format!("{FIRST_PBTXT}{DELAY}"), FIRST_PBTXT.replace("size: 4", "size: 2")] {
        user.write("repo/m/config.pbtxt", edited);
        assert_has(&user.refusal(&fetch, 2, "bad_input"), "has been edited");
    }
    user.write("repo/m/config.pbtxt", FIRST_PBTXT);
    assert!(!user.run(&fetch, 0).stderr.contains("checksum"));
    assert_eq!(config(&user, "m/config.pbtxt")["max_batch_size"], 8);

    // With no record of the plan beside it, its figures cannot be checked.
    forget_fetches(&user);
    user.write("repo/m/config.pbtxt", FIRST_PBTXT);
    user.write("repo/m/1/model.plan", "long since collected");
    assert_has(&user.run(&fetch, 0).stderr, "has no checksum");

    let fetch = format!("fetch yolo {DEEPSTREAM}");
    user.build("yolo.onnx --shape images=1..4x3x32x64 -t rtx-sm86", 0);
    user.run(&fetch, 0);
    forget_fetches(&user);
    user.write("ds/yolo.nvinfer.txt", FIRST_NVINFER.replace("size=4", "size=1"));
    assert_has(&user.refusal(&fetch, 2, "bad_input"), "has been edited");
    user.write("ds/yolo.nvinfer.txt", FIRST_NVINFER);
    user.run(&fetch, 0);
    assert_has(&user.text("ds/yolo.nvinfer.txt"), "gie-unique-id=1");
}

#[test]
fn nvinfers_keys_and_labels_are_guarded_and_merged_too() {
    let user = User::with_tensorrt();
    let fetch = format!("fetch yolo {DEEPSTREAM}");
    user.build("yolo.onnx --shape images=1..4x3x32x64 -t rtx-sm86", 0);
    user.run(&fetch, 0);
    user.write("ds/yolo.labels.txt", "Person\nCafé\n");
    forget_fetches(&user);
    assert_has(&user.refusal(&fetch, 2, "bad_input"), "yolo.labels.txt has been edited");
    std::fs::rename(user.path("ds/yolo.labels.txt"), user.path("ds/de.txt")).unwrap();
    append(&user, "ds/yolo.nvinfer.txt", "interval=2\n");
    assert_has(&user.refusal(&fetch, 2, "bad_input"), "yolo.nvinfer.txt has been edited");
    assert_has(
        &user.refusal(&format!("{fetch} --settings ds"), 2, "bad_input"),
        "this fetch writes",
    );

    std::fs::remove_file(user.path("ds/yolo.nvinfer.txt")).unwrap();
    let fetch = format!("{fetch} --settings own.txt");
    user.write("own.txt", "interval=2\nbatch-size=8\n");
    assert_has(&user.refusal(&fetch, 2, "bad_input"), "own.txt, line 2, for yolo: batch-size");
    user.write("own.txt", "[class-attrs-all]\ntopk=5\n[property]\nlabelfile-path=de.txt\n");
    user.run(&fetch, 0);
    assert!(user.text("ds/yolo.nvinfer.txt").ends_with("=de.txt\n\n[class-attrs-all]\ntopk=5\n"));
    assert!(!user.path("ds/yolo.labels.txt").exists());
}

#[test]
fn a_folder_has_the_settings_of_several_models() {
    let user = User::with_tensorrt();
    let model =
        |name| format!("[models.{name}]\npath = \"conv.onnx\"\ndims = {{ batch = \"1..4\" }}\n");
    user.write(
        "trtfarm.toml",
        format!("[targets]\nt = \"rtx-sm86\"\n{}{}", model("a"), model("b")),
    );
    user.run("build", 0);
    let fetch = format!("fetch --locked {TRITON} --settings own");
    assert_has(&user.refusal(&fetch, 2, "bad_input"), "could not read the settings own");
    std::fs::create_dir(user.path("own")).unwrap();
    assert_has(&user.run(&fetch, 0).stderr, "own has no a.pbtxt or b.pbtxt");
    user.write("own/b.pbtxt", "max_batch_size: 2");
    user.run(&fetch, 0);
    let batch = |name| config(&user, &format!("{name}/config.pbtxt"))["max_batch_size"].clone();
    assert_eq!([batch("a"), batch("b")], [4, 2]);

    let other = fetch.replace("triton", "ort");
    assert_has(&user.refusal(&other, 2, "bad_input"), "--layout ort has no configuration");
}
