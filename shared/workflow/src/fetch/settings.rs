//! Reads the file or the folder that `--settings` names.

use std::collections::BTreeMap;
use std::path::Path;

use trtfarm_base::text::{decode, join};
use trtfarm_core::name::ModelName;
use trtfarm_core::{Code, Context as _, Digest, Problem, Result};

use super::Fetch;
use crate::Progress;
use crate::deliver::layout::Settings;

/// Far more than any configuration, and less than most plans.
const MAX_BYTES: u64 = 1 << 20;

pub enum GivenSettings {
    None,
    /// For every model.
    File(Settings),
    /// By the model's name.
    Folder(BTreeMap<String, Settings>),
}

impl GivenSettings {
    pub fn read(args: &Fetch) -> Result<Self> {
        let Some(path) = &args.settings else { return Ok(Self::None) };
        let suffix = args.layout.settings_suffix().ok_or_else(|| {
            Problem::input(format!("--layout {} has no configuration for --settings", args.layout))
                .hint("Add --layout triton or --layout deepstream, or leave out --settings.")
        })?;
        if !path.is_dir() {
            return read_file(path).map(Self::File);
        }
        let step = format!("could not read the settings in {}", path.display());
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(path).or_problem(Code::BadInput, &step)? {
            let entry = entry.or_problem(Code::BadInput, &step)?;
            let name = entry.file_name();
            // That leaves out the hidden files of editors.
            let model = name.to_str().and_then(|name| name.strip_suffix(suffix));
            if let Some(model) = model.filter(|model| model.parse::<ModelName>().is_ok()) {
                files.insert(model.to_owned(), read_file(&entry.path())?);
            }
        }
        Ok(Self::Folder(files))
    }

    pub fn of(&self, model: &ModelName) -> Option<&Settings> {
        match self {
            Self::None => None,
            Self::File(settings) => Some(settings),
            Self::Folder(files) => files.get(model.as_str()),
        }
    }

    /// Changes whenever the settings of any model do.
    pub fn identity(&self) -> Digest {
        let texts: Vec<(&str, &str)> = match self {
            Self::None => Vec::new(),
            Self::File(settings) => vec![("", &settings.text)],
            Self::Folder(files) => files.iter().map(|(name, it)| (&**name, &*it.text)).collect(),
        };
        Digest::of_json("settings", &texts)
    }

    /// A folder may hold other models' settings too, but one that has none for `models` is a mistake.
    pub fn warn_if_unused(&self, progress: &dyn Progress, args: &Fetch, models: &[&ModelName]) {
        if let Some((folder, suffix)) = args.settings.as_ref().zip(args.layout.settings_suffix())
            && models.iter().all(|model| self.of(model).is_none())
        {
            let names = join(models.iter().map(|model| format!("{model}{suffix}")), " or ");
            progress.warn(&format!("{} has no {names}, so no settings apply", folder.display()));
        }
    }
}

fn read_file(path: &Path) -> Result<Settings> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(Problem::input(format!("{} is too large to be settings", path.display()))
            .hint("Give --settings a part of a config.pbtxt, or keys for nvinfer."));
    }
    let bytes = std::fs::read(path)
        .or_problem(Code::BadInput, format_args!("could not read the settings {}", path.display()))
        .map_err(|problem| problem.hint("Give --settings a file, or a folder of them."))?;
    Ok(Settings::new(path, &decode(&bytes)))
}
