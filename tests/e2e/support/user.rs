//! Someone with a folder of their own, an empty home and a clean environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Daemon, files_under, list, rtx, tool};

pub struct User {
    folder: TempDir,
    variables: BTreeMap<String, OsString>,
    pub trtfarm: PathBuf,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl User {
    /// The test models are in the user's folder, the large ones as links.
    pub fn new() -> Self {
        let user = Self {
            folder: TempDir::new().unwrap(),
            variables: BTreeMap::new(),
            trtfarm: env!("CARGO_BIN_EXE_trtfarm").into(),
        };
        let models = tool("models");
        for file in files_under(&models) {
            let copy = user.folder.path().join(file.strip_prefix(&models).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            match file.metadata().unwrap().len() > 1 << 20 {
                true => std::os::unix::fs::symlink(file, copy).unwrap(),
                false => drop(std::fs::copy(file, copy).unwrap()),
            }
        }
        user
    }

    /// One whose host has TensorRT-RTX 1.7.
    pub fn with_tensorrt() -> Self {
        Self::new().with("TRTFARM_PYTHON", rtx("1.7"))
    }

    /// With ONNX Runtime where `toolchain install` puts it.
    pub fn with_onnx_runtime(self) -> Self {
        std::fs::create_dir_all(self.path("home/toolchains")).unwrap();
        std::os::unix::fs::symlink(tool("python"), self.path("home/toolchains/onnxruntime"))
            .unwrap();
        self
    }

    /// One who has another build of `trtfarm`.
    #[allow(dead_code, reason = "the test of the released program uses it")]
    pub fn running(self, trtfarm: impl Into<PathBuf>) -> Self {
        Self { trtfarm: trtfarm.into(), ..self }
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.set(name, value);
        self
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().into());
    }

    pub fn with_all(self, variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        variables.into_iter().fold(self, |user, (name, value)| user.with(name, value))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The JSON that `code` prints under the interpreter in the tools' folder `environment`.
    #[track_caller]
    pub fn python(&self, environment: &str, code: &str) -> Value {
        let mut command = self.program(tool(&format!("{environment}/bin/python")));
        Daemon::start(command.args(["-B", "-c", &format!("import json\n{code}")])).finish(0).json()
    }

    /// `program` in this user's folder and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path =
            std::env::join_paths([tool("python/bin"), "/usr/bin".into(), "/bin".into()]).unwrap();
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.folder.path());
        command.env("TRTFARM_HOME", self.path("home")).envs(&self.variables);
        command
    }

    /// Starts `trtfarm` with the words of `line`, in which `␣` is a space within a word.
    pub fn start(&self, line: &str) -> Daemon {
        let words = line.split_whitespace().map(|word| word.replace('␣', " "));
        Daemon::start(self.program(&self.trtfarm).args(words))
    }

    /// Runs a command that must exit with `code`.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Ran {
        self.start(line).finish(code)
    }

    /// The one JSON document of a command that must exit with `code`.
    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        self.run(&format!("{line} --json"), code).json()
    }

    /// The one result of `trtfarm build`.
    #[track_caller]
    pub fn build(&self, arguments: &str, code: i32) -> Value {
        let answer = self.json(&format!("build {arguments}"), code);
        assert_eq!(list(&answer["builds"]).len(), 1, "{answer}");
        answer["builds"][0].clone()
    }

    /// The message and hint of a command that must be refused with this exit code and error code.
    #[track_caller]
    pub fn refusal(&self, line: &str, exit: i32, code: &str) -> String {
        let error = &self.json(line, exit)["error"];
        assert_eq!(error["code"], code, "{error}");
        format!("{}\n{}", super::text(&error["message"]), super::text(&error["hint"]))
    }

    #[track_caller]
    pub fn jobs(&self) -> Vec<Value> {
        list(&self.json("jobs --limit 500", 0)["jobs"]).to_vec()
    }

    /// Waits until the newest job is as `wanted`, and returns it.
    #[track_caller]
    pub fn job_once(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        super::eventually("the job is in the state wanted", || {
            self.jobs().into_iter().next().filter(&wanted)
        })
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}
