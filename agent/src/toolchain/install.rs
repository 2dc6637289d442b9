//! Installs a TensorRT version, or ONNX Runtime, from PyPI into a virtual environment of its own.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use trtfarm_core::version::{Flavor, VersionPrefix};
use trtfarm_core::{Context, Problem, Result};
use trtfarm_process::Launch;

use super::{Search, Toolchain, locate, probe, python_in, pythons_on_path, runtime};
use crate::supervise::capture;

/// `tensorrt-rtx`, `tensorrt-rtx==1.7`, `tensorrt==10.3.0` or `onnxruntime`.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// `None` for ONNX Runtime.
    flavor: Option<Flavor>,
    version: Option<VersionPrefix>,
}

impl Requirement {
    pub const ONNX_RUNTIME: Self = Self { flavor: None, version: None };

    pub fn is_tensorrt(&self) -> bool {
        self.flavor.is_some()
    }

    fn package(&self) -> &'static str {
        self.flavor.map_or("onnxruntime", Flavor::as_str)
    }

    pub fn is_met_by(&self, toolchain: &Toolchain) -> bool {
        self.flavor == Some(toolchain.flavor)
            && self.version.as_ref().is_none_or(|v| v.covers(toolchain.version))
    }

    fn for_pip(&self) -> Vec<String> {
        let package = match &self.version {
            Some(version) if !version.is_exact() => format!("{self}.*"),
            _ => self.to_string(),
        };
        // TensorRT 8's wheels leave these open, and fail to import with their current releases.
        let limits =
            package.starts_with("tensorrt==8.").then_some(["nvidia-cudnn-cu11<9", "numpy<2"]);
        let extras = limits.into_iter().flatten().chain(self.flavor.is_none().then_some("onnx"));
        std::iter::once(package).chain(extras.map(String::from)).collect()
    }
}

impl FromStr for Requirement {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let (name, version) = match text.split_once(['=', '@']) {
            Some((name, version)) => (name, Some(version.trim_start_matches('=').parse()?)),
            None => (text, None),
        };
        let is_tensorrt = !name.trim().eq_ignore_ascii_case("onnxruntime");
        Ok(Self {
            flavor: is_tensorrt.then(|| name.replace('_', "-").parse()).transpose()?,
            version,
        })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{}=={version}", self.package()),
            None => f.write_str(self.package()),
        }
    }
}

/// Returns an installed toolchain that meets `wanted`, installing it first if there is none.
/// `base` is the interpreter to make its environment from, and `on_step` is told of each step.
pub async fn install(
    search: &Search,
    wanted: &Requirement,
    base: Option<&Path>,
    on_step: impl Fn(&str),
) -> Result<Toolchain> {
    let _lock = lock(search, &on_step).await?;
    for python in search.installed_pythons() {
        if let Some(toolchain) =
            probe(&python).await.into_iter().flatten().find(|t| wanted.is_met_by(t))
        {
            return Ok(toolchain);
        }
    }
    // It gets its name only once it works, so an interrupted installation is never found.
    let partial = search.installed.join(".partial");
    on_step(&format!("installing {wanted} from PyPI, under NVIDIA's licence"));
    let found = async {
        fill(&partial, base, wanted).await?;
        let found = probe(&python_in(&partial))
            .await?
            .into_iter()
            .find(|t| Some(t.flavor) == wanted.flavor);
        found.ok_or_else(|| {
            Problem::environment(format!("{wanted} was installed, and does not import"))
        })
    };
    let toolchain = found.await.inspect_err(|_| drop(std::fs::remove_dir_all(&partial)))?;
    let folder = search.installed.join(format!("{}-{}", toolchain.flavor, toolchain.version));
    put_in_place(&partial, &folder)?;
    Ok(Toolchain { program: python_in(&folder), ..toolchain })
}

/// Installs ONNX Runtime, unless it is installed and no version is asked for.
pub async fn install_onnx_runtime(
    search: &Search,
    wanted: &Requirement,
    base: Option<&Path>,
    on_step: impl Fn(&str),
) -> Result<()> {
    let _lock = lock(search, &on_step).await?;
    let (partial, folder) =
        (search.installed.join(".partial"), search.installed.join(runtime::FOLDER));
    if wanted.version.is_none()
        && runtime::in_interpreter(&python_in(&folder)).await.converter.is_some()
    {
        return Ok(());
    }
    on_step(&format!("installing {wanted} from PyPI, for reference outputs and FP16 conversion"));
    fill(&partial, base, wanted).await.inspect_err(|_| drop(std::fs::remove_dir_all(&partial)))?;
    put_in_place(&partial, &folder)
}

async fn lock(search: &Search, on_step: &impl Fn(&str)) -> Result<std::fs::File> {
    trtfarm_process::lock(&search.installed.join(".lock"), || {
        on_step("waiting for another installation")
    })
    .await
}

/// What is there already no longer works, as happens when its base Python is removed, or is
/// another version of ONNX Runtime.
fn put_in_place(partial: &Path, folder: &Path) -> Result<()> {
    let _ = std::fs::remove_dir_all(folder);
    std::fs::rename(partial, folder).context(format_args!("could not create {}", folder.display()))
}

async fn fill(folder: &Path, base: Option<&Path>, wanted: &Requirement) -> Result<()> {
    let base = &match base {
        Some(named) => locate(named)?,
        None => pythons_on_path().next().ok_or_else(|| {
            Problem::environment("there is no Python on PATH")
                .hint("Install Python 3, or name one with --python.")
        })?,
    };

    let venv = async |options: &[&str]| {
        capture(Launch::new(base).args(["-m", "venv", "--clear"]).args(options).arg(folder)).await
    };
    let mut pip = Launch::new(python_in(folder));
    pip.args(["-m", "pip"]);
    if venv(&[]).await.is_err() {
        // Debian ships Python without the part that puts pip into an environment.
        venv(&["--without-pip"]).await.map_err(|failure| {
            Problem::environment(format!(
                "could not make a virtual environment: {} {failure}",
                base.display()
            ))
            .hint("Install Python's venv module (`apt install python3-venv`).")
        })?;
        pip = Launch::new(base);
        pip.args(["-m", "pip", "--python"]).arg(python_in(folder));
    }
    pip.args(["install", "--quiet", "--no-input", "--disable-pip-version-check"])
        .args(wanted.for_pip());
    capture(&mut pip).await.map(drop).map_err(|failure| {
        Problem::input(format!("could not install {wanted}: pip {failure}")).hint(format!(
            "`pip index versions {}` lists the versions. An old one may need an older Python (--python), \
             and Debian needs python3-venv.",
            wanted.package()
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_become_pips_own_syntax_and_nothing_else() {
        let for_pip =
            |text: &str| text.parse::<Requirement>().map(|wanted| wanted.for_pip().join(" "));
        assert_eq!(for_pip("TensorRT_RTX==1.7").unwrap(), "tensorrt-rtx==1.7.*");
        assert_eq!(for_pip("tensorrt-rtx=1.4.0.76").unwrap(), "tensorrt-rtx==1.4.0.76");
        assert_eq!(
            for_pip("tensorrt==8.5.3.1").unwrap(),
            "tensorrt==8.5.3.1 nvidia-cudnn-cu11<9 numpy<2"
        );
        for text in ["numpy==2", "tensorrt==1 --pre", "--index-url=x", "tensorrt>=8"] {
            assert!(for_pip(text).is_err(), "{text}");
        }
    }
}
