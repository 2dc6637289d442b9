//! A job becomes a folder whose script asks for the very same build.

use crate::support::*;

#[test]
fn the_script_repeats_a_job_under_its_own_key() {
    let farm = Farm::start();
    let _agent = farm.agent_on(User::with_tensorrt().with_onnx_runtime(), "");
    let user = farm.admit(User::with_tensorrt().with_onnx_runtime(), "submit");
    let samples = "precision/classifier.onnx --dim batch=1..4 --inputs precision/vectors.npz";
    for (number, (line, code)) in [
        ("unknown_operator.onnx".to_owned(), 1),
        ("external/m.onnx --profile batch=1 --profile batch=2..4 --workspace 48MiB --sparsity".to_owned(), 0),
        ("odd_names.onnx --dim n0=1 --dim n1=2 --dim n2=3 --dim n3=1..4".to_owned(), 0),
        (format!("{samples} --best --calibration-data precision/vectors.npz --keep-fp32 Relu --tolerance 30%"), 0),
    ]
    .into_iter()
    .enumerate()
    {
        let job = user.build(&format!("{line} -t rtx-sm86"), code);
        let made = user.json(&format!("reproduce {} --out re␣{number}", text(&job["job"])), 0);
        let mut script = user.program(user.path(text(&made["script"])));
        let folder = user.trtfarm.parent().unwrap().display();
        script.arg("--json").env("PATH", format!("{folder}:/usr/bin:/bin"));
        let again = Daemon::start(&mut script).finish(code).json()["builds"][0].clone();
        assert_eq!((&again["key"], &again["diagnosis"]["cause"]), (&job["key"], &job["diagnosis"]["cause"]));
        assert_eq!(again["measured"]["error"], job["measured"]["error"]);
    }
    assert_eq!(user.jobs().len(), 4, "they ran on this host");
    let same = "import numpy as np
print(json.dumps(np.array_equal(*(np.load(it)['x'].astype('f4') for it in ['re 3/inputs.npz', 'precision/vectors.npz']))))";
    assert_eq!(user.python("python", same), true);

    let job = user.jobs()[0]["job"].clone();
    user.refusal(&format!("reproduce {} --out external", text(&job)), 2, "bad_input");
    let narrow = farm.admit(User::new(), "submit --names classifier");
    assert_has(
        &narrow.refusal(&format!("reproduce {} --out new", text(&job)), 4, "forbidden"),
        "whole namespace",
    );
}
