//! A real Triton. Without a GPU it has no TensorRT backend, so `backend.py` runs each model.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

pub struct Triton<'a> {
    user: &'a User,
    pub url: String,
    process: Daemon,
}

impl<'a> Triton<'a> {
    /// It serves the user's folder `served`, and loads a model when it is told to.
    pub fn start(user: &'a User, flags: &[&str]) -> Self {
        std::fs::create_dir_all(user.path("served")).unwrap();
        let port = free_port();
        let mut command = user.program(tool("triton-server/server/bin/tritonserver"));
        command
            .env("PATH", format!("{}:/usr/bin:/bin", tool("triton-server/bin").display()))
            .env("LD_LIBRARY_PATH", tool("python3.10/lib"))
            .env("ORT_DISABLE_TELEMETRY", "1")
            .arg("--backend-directory")
            .arg(tool("triton-server/server/backends"))
            .arg("--model-repository")
            .arg(user.path("served"))
            .args(["--model-control-mode=explicit", "--http-address=127.0.0.1"])
            .arg(format!("--http-port={port}"))
            .args(
                ["grpc", "metrics", "sagemaker", "vertex-ai"]
                    .map(|it| format!("--allow-{it}=false")),
            )
            .args(flags);
        let process = Daemon::start(&mut command).until_it_says("Started HTTPService");
        Self { user, url: format!("http://127.0.0.1:{port}"), process }
    }

    /// Loads the model `name` of the user's folder `repo`, whose plan was built from `onnx`.
    #[track_caller]
    pub fn load(&self, name: &str, onnx: &str) {
        let served = format!("served/{name}");
        let _ = std::fs::remove_dir_all(self.user.path(&served));
        let mut copy = self.user.program("cp");
        Daemon::start(copy.args(["-r", &format!("repo/{name}"), &served])).finish(0);
        let (configs, plans): (Vec<_>, Vec<_>) = files_under(&self.user.path(&served))
            .into_iter()
            .partition(|file| file.extension().unwrap() == "pbtxt");
        let plans =
            Vec::from_iter(plans.iter().map(|it| it.file_name().unwrap().to_str().unwrap()));
        for file in configs {
            let config = std::fs::read_to_string(&file).unwrap();
            std::fs::write(file, for_the_cpu(&config, &plans)).unwrap();
        }
        // The backend falls back on model.py, since no compute capability matches.
        for plan in plans.iter().chain(&["model.plan"]) {
            self.user
                .write(&format!("{served}/1/{}", script_for(plan)), include_str!("backend.py"));
        }
        self.user.write(&format!("{served}/model.onnx"), self.user.read(onnx));
        let (status, answer) =
            self.call(&format!("repository/models/{name}/load"), Some(json!({})));
        assert_eq!(status, 200, "{name}: {answer}");
    }

    /// The configuration as Triton has understood it.
    pub fn config(&self, name: &str) -> Value {
        self.call(&format!("models/{name}/config"), None).1
    }

    /// Sends inputs of these shapes, in which every value is 1. Gives the first output or the error.
    pub fn infer(&self, name: &str, shapes: &[&[usize]]) -> Result<Value, String> {
        let config = self.config(name);
        let input = |(input, shape): (&Value, &&[usize])| {
            let datatype = text(&input["data_type"]).replace("TYPE_", "");
            let data = vec![1; shape.iter().product()];
            json!({"name": input["name"], "datatype": datatype, "shape": shape, "data": data})
        };
        let inputs: Vec<Value> = list(&config["input"]).iter().zip(shapes).map(input).collect();
        match self.call(&format!("models/{name}/infer"), Some(json!({"inputs": inputs}))) {
            (200, answer) => Ok(answer["outputs"][0].clone()),
            (_, answer) => Err(text(&answer["error"]).to_owned()),
        }
    }

    /// For each batch that the model has run, the shape of each request's first input.
    pub fn batches(&self, name: &str) -> Vec<Value> {
        let lines = self.user.text(&format!("served/{name}/batches"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn call(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let url = format!("{}/v2/{path}", self.url);
        let body = body.map(|body| body.to_string());
        let mut arguments = vec![url.as_str()];
        arguments.extend(body.iter().flat_map(|body| ["--data-binary", body]));
        let (status, answer) = curl("", &arguments);
        (status, serde_json::from_slice(&answer).unwrap_or_default())
    }
}

/// The Python module that takes the place of the file `plan`.
pub fn script_for(plan: &str) -> String {
    plan.trim_end_matches(".plan").replace('.', "_") + ".py"
}

/// Changes only what needs TensorRT or a GPU: the backend, its files, and the groups' profiles.
fn for_the_cpu(config: &str, plans: &[&str]) -> String {
    let without_profiles = |line: &str| match line.split_once(" profile: [") {
        Some((before, list)) => before.to_owned() + list.split_once(']').unwrap().1,
        None => line.to_owned(),
    };
    let config = trtfarm_base::text::join(config.lines().map(without_profiles), "\n")
        .replace("platform: \"tensorrt_plan\"", "backend: \"python\"")
        .replace("KIND_GPU", "KIND_CPU");
    plans.iter().fold(config, |config, plan| config.replace(plan, &script_for(plan)))
}

/// Killed, it would leave its backend's processes and their shared memory.
impl Drop for Triton<'_> {
    fn drop(&mut self) {
        if !self.process.has_ended() {
            self.process.signal(rustix::process::Signal::TERM);
        }
        let asked = Instant::now();
        while !self.process.has_ended() && asked.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
