//! The flags of the commands that steer releases.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use trtfarm_core::job::Priority;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::provenance::Note;
use trtfarm_core::scope::{NamePattern, TagPattern};
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{Named, Shape};
use trtfarm_core::version::VersionPrefix;
use trtfarm_core::{Problem, Result};

use super::{Collect, pair};

/// One tag, of one model or of several.
#[derive(Args)]
pub struct Which {
    /// One model's tag, or that of several, as in 'speech/*:prod'. With --all, only the tag
    #[arg(value_name = "NAME:TAG")]
    pub tagged: String,
    /// That tag of all the project's models, at once
    #[arg(long)]
    pub all: bool,
}

/// What a new revision is to say.
#[derive(Args, Clone, Default)]
pub struct Why {
    /// Why the tag moves, for its history
    #[arg(long, short, value_name = "TEXT")]
    pub message: Option<String>,
    /// A fact to record with the revision; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub label: Vec<(String, String)>,
}

impl Why {
    pub fn note(&self) -> Result<Note> {
        let mut note = Note { message: self.message.clone(), ..Note::default() };
        for (key, value) in &self.label {
            if note.labels.insert(key.clone(), value.clone()).is_some_and(|old| old != *value) {
                return Err(Problem::input(format!("the label `{key}` has two values"))
                    .hint("Give it one."));
            }
        }
        note.validate().map(|()| note)
    }
}

#[derive(Subcommand)]
pub enum TagCommand {
    /// List tags
    List {
        /// Only these models' tags. `*` stands for any text
        name: Option<NamePattern>,
        /// Only these tags, such as 'pr-*'
        #[arg(long, value_name = "PATTERN")]
        tag: Option<TagPattern>,
        /// List the deleted tags in place of the others
        #[arg(long)]
        deleted: bool,
    },
    /// Point a tag at the plans of another
    Set {
        #[command(flatten)]
        which: Which,
        /// Another tag of that model, or TAG@REVISION
        #[arg(value_name = "FROM_TAG")]
        from: String,
        /// Move even if that leaves a target with no plan
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        why: Why,
    },
    /// List a tag's revisions, newest first
    History {
        #[arg(value_name = "NAME:TAG")]
        tagged: String,
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=100))]
        limit: u64,
    },
    /// Go back to the release before this one
    Rollback {
        #[command(flatten)]
        which: Which,
        /// Go to this revision instead
        #[arg(long, value_name = "REVISION")]
        to: Option<u64>,
        /// Move even if that leaves a target with no plan
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        why: Why,
    },
    /// Build what a tag lacks for a target or a new TensorRT, from the stored models
    Fill(Fill),
    /// Delete a tag. Its plans stay until the next gc
    Delete {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        why: Why,
    },
    /// Undo a tag's deletion
    Restore {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Delete every tag of a model. Its plans stay until the next gc
    Delete {
        name: Name,
        #[command(flatten)]
        why: Why,
    },
    /// Undo the last deletion of a model's tags
    Restore {
        name: Name,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Args)]
pub struct Fill {
    #[command(flatten)]
    pub which: Which,
    /// Repeatable
    #[arg(long, short, required_unless_present = "tensorrt")]
    pub target: Vec<Selector>,
    /// Upgrade: for each kind of device that the tag has a plan for, build with this version too
    #[arg(long, value_name = "VERSION", conflicts_with = "target")]
    pub tensorrt: Option<VersionPrefix>,
    /// How many earlier releases to build too, so that a rollback has their plans
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub history: usize,
    /// low, normal or high
    #[arg(long, default_value_t)]
    pub priority: Priority,
    /// Submit, print the job ids and exit
    #[arg(long, conflicts_with_all = ["out", "timeout"])]
    pub no_wait: bool,
    #[command(flatten)]
    pub collect: Collect,
    #[command(flatten)]
    pub why: Why,
}

#[derive(Args)]
pub struct Diff {
    /// NAME:TAG, NAME:TAG@REVISION or 'NAMESPACE/*:TAG'. Alone, it is compared with the revision
    /// before it
    pub old: String,
    /// The same, or only TAG[@REVISION]
    pub new: Option<String>,
    /// Compare all the project's models. OLD and NEW are then only tags
    #[arg(long)]
    pub all: bool,
    /// Time the plans that differ on their devices, and show the layers whose time has changed
    #[arg(long)]
    pub layers: bool,
}

#[derive(Args)]
pub struct Import {
    /// A plan, with or without Ultralytics' header
    pub file: String,
    /// The one target that it was built on
    #[arg(long, short)]
    pub target: Selector,
    /// [NAMESPACE/]NAME to publish under [default: the file's stem]
    #[arg(long)]
    pub name: Option<Name>,
    /// The tag to add it to
    #[arg(long, default_value_t)]
    pub tag: Tag,
    /// A plugin library that it needs; repeatable
    #[arg(long, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// The shape to run an input at, for an agent that has only trtexec and so cannot ask the plan;
    /// repeatable
    #[arg(long, value_name = "INPUT=SHAPE")]
    pub shape: Vec<Named<Shape>>,
    /// It was built version-compatible, so it holds host code that loading it runs
    #[arg(long)]
    pub version_compatible: bool,
    /// Do not wait for an agent to run it
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub why: Why,
}
