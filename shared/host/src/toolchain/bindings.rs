//! Asks a Python interpreter which TensorRTs it has.

use std::path::Path;

use trtfarm_core::target::Capabilities;
use trtfarm_core::version::{Flavor, TensorRtVersion, VersionPrefix};
use trtfarm_core::{Context, Problem, Result};

use super::installation::{Interface, Toolchain};
use super::library::Library;
use super::loader;
use super::protocol::{Answer, Imported, LoadRequest, ProbeEvent, ProbeRequest, ask};

impl Toolchain {
    /// Why the plan that begins at `offset` in a file does not load on device 0, or `None` if it does.
    pub async fn try_to_load(&self, plan: &Path, offset: u64) -> Result<Option<String>> {
        let plan = std::path::absolute(plan).context("could not find the plan")?;
        let plan = plan.to_string_lossy().into_owned();
        let request = LoadRequest { flavor: self.flavor, version: self.version, plan, offset };
        let Answer { events, failure } = ask(&self.program, &request).await?;
        let said = events.into_iter().find_map(|event| match event {
            ProbeEvent::Error { text } | ProbeEvent::Failed { summary: text } => Some(text),
            _ => None,
        });
        Ok(failure.map(|failure| said.unwrap_or_else(|| format!("the loader {failure}"))))
    }
}

impl Imported {
    fn identify(self, python: &Path) -> Result<Toolchain> {
        let unknown = || {
            Problem::environment(format!("nothing says which build of {} it has", self.version))
                .hint(format!("Put the folder of TensorRT's library on {}.", loader::LIBRARY_PATH))
        };
        let prefix: VersionPrefix = self.version.parse()?;
        let release = *prefix.numbers().first_chunk::<3>().ok_or_else(unknown)?;
        let stated: Option<TensorRtVersion> = self.version.parse().ok();
        let mut path = self.library.clone();
        if path.is_none() && stated.is_none() && self.flavor == Flavor::Classic {
            path = loader::find(release[0]);
        }
        let library = path.map(|path| Library::at(&path));
        let is_the_librarys =
            |stated| Capabilities::of_release(self.flavor, stated).reports_its_build_number();
        let version = match (&library, stated) {
            // The fourth number is only the bindings' own, and the library's file has the real one.
            (Some(library), Some(stated)) if !is_the_librarys(stated) => {
                library.version(release, Some(stated))?
            }
            (_, Some(stated)) => stated,
            (Some(library), None) => library.version(release, None)?,
            (None, None) => return Err(unknown()),
        };
        Ok(Toolchain {
            flavor: self.flavor,
            version,
            cuda: library.and_then(|library| library.cuda(version)),
            capabilities: self.capabilities,
            program: python.to_owned(),
            interface: Interface::Python,
        })
    }
}

/// The TensorRTs that work in an interpreter, and why any other that it has does not.
#[derive(Default)]
pub struct Probed {
    pub toolchains: Vec<Toolchain>,
    pub broken: Vec<Problem>,
}

impl Probed {
    /// Those that work, or if there are none, what is wrong.
    pub fn usable(self) -> Result<Vec<Toolchain>> {
        match self.broken.into_iter().next() {
            Some(problem) if self.toolchains.is_empty() => Err(problem),
            _ => Ok(self.toolchains),
        }
    }
}

pub async fn probe(python: &Path) -> Result<Probed> {
    let Answer { events, failure } = ask(python, &ProbeRequest {}).await?;
    let mut probed = Probed::default();
    for event in events {
        match event {
            ProbeEvent::Found(imported) => match imported.identify(python) {
                Ok(toolchain) => probed.toolchains.push(toolchain),
                Err(problem) => probed.broken.push(problem),
            },
            ProbeEvent::Broken { flavor, why } => probed.broken.push(does_not_import(flavor, &why)),
            _ => {}
        }
    }
    probed.broken.extend(failure.map(|failure| {
        Problem::environment(format!("it {failure}"))
            .hint("It must be Python 3.6 or later, in which TensorRT imports.")
    }));
    let verdict = if probed.toolchains.is_empty() { "cannot be used" } else { "is partly broken" };
    for problem in &mut probed.broken {
        problem.message = format!("{} {verdict}: {}", python.display(), problem.message);
    }
    Ok(probed)
}

fn does_not_import(flavor: Flavor, why: &str) -> Problem {
    let mut log = trtfarm_diagnosis::Reader::default();
    log.read(&format!("ImportError: {why}"));
    let known = log.failure(None).and_then(|reading| reading.diagnosis.hints.into_iter().next());
    let remedy = known.unwrap_or_else(|| "Repair that installation.".into());
    Problem::environment(format!("its {} does not import: {why}", flavor.title()))
        .hint(format!("{remedy} `sudo` does not pass {} on.", loader::LIBRARY_PATH))
}
