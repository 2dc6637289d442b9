//! The embedded Python script: how it is started, and the events that it reports.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use trtfarm_core::diagnosis::Cause;
use trtfarm_core::version::Flavor;
use trtfarm_core::{Context, Result};
use trtfarm_process::Launch;

use crate::builder::{Built, Ran};
use crate::toolchain::Toolchain;

/// The name and text of the script that has `command`.
fn source(command: &str) -> (&'static str, &'static str) {
    match command {
        "locate" | "convert" => ("onnx_tools.py", include_str!("../python/onnx_tools.py")),
        _ => ("builder.py", include_str!("../python/builder.py")),
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Found(Toolchain),
    Broken {
        flavor: Flavor,
        why: String,
    },
    Phase {
        name: String,
    },
    /// One of TensorRT's error messages. A good build may have some.
    Error {
        text: String,
    },
    Failed {
        cause: Cause,
        summary: String,
        hint: String,
        node: String,
    },
    Located {
        library: Option<std::path::PathBuf>,
        converts: bool,
    },
    Converted {
        library: String,
    },
    Built(Built),
    Ran(Ran),
}

/// A file to which a child appends events. Unlike its output, no library writes to it.
pub struct EventFile {
    file: File,
    partial: Vec<u8>,
}

impl EventFile {
    /// The whole events written since the last call.
    pub fn read(&mut self) -> Vec<Event> {
        let _ = self.file.read_to_end(&mut self.partial);
        let whole = self.partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> = self.partial.drain(..whole).collect();
        lines
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}

/// One call of the script, ready to start.
pub struct Script {
    pub launch: Launch,
    pub events: EventFile,
}

impl Script {
    /// Python imports from the script's folder, so `folder` must hold no file named by a user.
    pub fn new(python: &Path, folder: &Path, command: &str, mut request: Value) -> Result<Self> {
        let (request_name, events_name) = (format!("{command}.json"), format!("{command}.events"));
        let (name, text) = source(command);
        request["events"] = events_name.as_str().into();
        let write = || {
            std::fs::write(folder.join(name), text)?;
            std::fs::write(folder.join(&request_name), request.to_string())?;
            std::fs::write(folder.join(&events_name), "")?;
            File::open(folder.join(&events_name))
        };
        let file = write().context(format_args!("could not write in {}", folder.display()))?;
        let mut launch = Launch::new(python);
        launch.args([name, command, &request_name]).folder(folder).env("PYTHONUNBUFFERED", "1");
        Ok(Self { launch, events: EventFile { file, partial: Vec::new() } })
    }
}
