//! Python scripts that are embedded in this program: how one is started, and how its events are read.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trtfarm_core::version::Flavor;
use trtfarm_core::{Context, Result};
use trtfarm_process::Launch;

/// One Python file, with its path from the script's folder.
pub struct Source {
    pub path: &'static str,
    pub text: &'static str,
}

/// The [`Source`]s at these paths in the calling crate's `python` folder.
#[macro_export]
macro_rules! python_sources {
    ($($path:literal),* $(,)?) => {
        &[$($crate::script::Source {
            path: $path,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/python/", $path)),
        }),*]
    };
}

/// The package that every script imports.
const FARM_HOST: &[Source] = python_sources![
    "farm_host/__init__.py",
    "farm_host/channel.py",
    "farm_host/installation.py",
    "farm_host/onnx_runtime.py",
    "farm_host/protocol.py",
    "farm_host/session.py",
];

/// What one command of a script is given.
pub trait Request: Serialize {
    type Event: DeserializeOwned;
    const COMMAND: &'static str;
    /// The script, and then whatever it imports beside `farm_host`.
    const SOURCES: &'static [Source];
}

/// The text of the file in which a script gets `request`.
pub fn request_json<R: Request>(request: &R) -> String {
    #[derive(Serialize)]
    struct Envelope<'a, R> {
        events: String,
        #[serde(flatten)]
        request: &'a R,
    }

    let envelope = Envelope { events: events_name::<R>(), request };
    serde_json::to_string(&envelope).expect("plain data converts to JSON")
}

fn events_name<R: Request>() -> String {
    format!("{}.events", R::COMMAND)
}

/// One call of a script, ready to start.
pub struct Script<E> {
    pub launch: Launch,
    pub events: EventFile<E>,
}

impl<E: DeserializeOwned> Script<E> {
    /// Python imports from the script's folder, so `folder` must hold no file named by a user.
    pub fn new<R: Request<Event = E>>(python: &Path, folder: &Path, request: &R) -> Result<Self> {
        let events_path = folder.join(events_name::<R>());
        let write = || -> io::Result<EventFile<E>> {
            write_sources::<R>(folder)?;
            fs::write(&events_path, "")?;
            let events = EventFile::open(&events_path)?;
            // A script that stands by takes it up as soon as it has its name.
            let unfinished = folder.join("request.part");
            fs::write(&unfinished, request_json(request))?;
            fs::rename(unfinished, folder.join(request_name::<R>()))?;
            Ok(events)
        };
        let events = write().context(format_args!("could not write in {}", folder.display()))?;
        Ok(Self { launch: launch::<R>(python, folder), events })
    }
}

/// A start of `R`'s script that imports `flavor`, and then waits for [`Script::new`] to write its request.
pub fn standing_by<R: Request>(python: &Path, folder: &Path, flavor: Flavor) -> Result<Launch> {
    write_sources::<R>(folder).context(format_args!("could not write in {}", folder.display()))?;
    let mut launch = launch::<R>(python, folder);
    launch.env("FARM_STAND_BY", serde_json::json!(flavor).as_str().unwrap_or_default());
    Ok(launch)
}

/// Whether `folder` holds a request for `R`'s command.
pub fn has_request<R: Request>(folder: &Path) -> bool {
    folder.join(request_name::<R>()).exists()
}

fn request_name<R: Request>() -> String {
    format!("{}.json", R::COMMAND)
}

/// A file that is right is left alone, since another script may be importing it.
fn write_sources<R: Request>(folder: &Path) -> io::Result<()> {
    for source in R::SOURCES.iter().chain(FARM_HOST) {
        let path = folder.join(source.path);
        let has_its_size = path.metadata().is_ok_and(|it| it.len() == source.text.len() as u64);
        if !has_its_size || fs::read(&path)? != source.text.as_bytes() {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, source.text)?;
        }
    }
    Ok(())
}

fn launch<R: Request>(python: &Path, folder: &Path) -> Launch {
    let mut launch = Launch::new(python);
    launch.args([R::SOURCES[0].path, R::COMMAND, &request_name::<R>()]).folder(folder);
    launch.env("PYTHONUNBUFFERED", "1").env("PYTHONDONTWRITEBYTECODE", "1");
    launch
}

/// A file to which a child appends events. Unlike its output, no library writes to it.
pub struct EventFile<E> {
    file: File,
    /// The start of a line that the child has not ended yet.
    unread: Vec<u8>,
    event: PhantomData<fn() -> E>,
}

/// A line among the events that is not one.
#[derive(Debug)]
pub struct BadEvent {
    line: String,
    error: serde_json::Error,
}

impl fmt::Display for BadEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event that cannot be read ({}): {}", self.error, self.line)
    }
}

impl<E: DeserializeOwned> EventFile<E> {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, unread: Vec::new(), event: PhantomData })
    }

    /// The whole lines that were written since the last call.
    pub fn read(&mut self) -> Vec<Result<E, BadEvent>> {
        // What cannot be read now is read by the next call.
        let _ = self.file.read_to_end(&mut self.unread);
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |last| last + 1);
        let events = parse_lines(&self.unread[..whole]);
        self.unread.drain(..whole);
        events
    }

    /// All that is left once the child has ended, even a line that it cut short.
    pub fn finish(mut self) -> Vec<Result<E, BadEvent>> {
        let mut events = self.read();
        events.extend(parse_lines(&self.unread));
        events
    }
}

fn parse_lines<E: DeserializeOwned>(bytes: &[u8]) -> Vec<Result<E, BadEvent>> {
    let parse = |line: &[u8]| {
        serde_json::from_slice(line)
            .map_err(|error| BadEvent { line: String::from_utf8_lossy(line).into_owned(), error })
    };
    let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_line_is_read_once_it_is_whole_and_a_bad_one_is_reported() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut events = EventFile::<Vec<u8>>::open(file.path()).unwrap();
        let lines = |events: Vec<Result<Vec<u8>, BadEvent>>| {
            Vec::from_iter(events.into_iter().map(|event| event.map_err(|bad| bad.line)))
        };
        file.write_all(b"[1]\r\noops\n[2").unwrap();
        assert_eq!(lines(events.read()), [Ok(vec![1]), Err("oops".into())]);
        file.write_all(b"]\n[3").unwrap();
        assert_eq!(lines(events.finish()), [Ok(vec![2]), Err("[3".into())]);
    }
}
