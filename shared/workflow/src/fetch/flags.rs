//! What the flags of a fetch mean together.

use std::path::{Path, PathBuf};

use trtfarm_core::name::Reference;
use trtfarm_core::{Digest, Problem, Result};

use super::Fetch;
use super::wanted::Wanted;
use crate::Context;
use crate::deliver::layout::Layout;

pub fn check_flags(args: &Fetch, wanted: &Wanted) -> Result<()> {
    if args.target.len() > 1 && args.layout != Layout::Triton {
        return Err(
            Problem::input("only --layout triton takes several targets").hint("Give one --target.")
        );
    }
    if args.limit_rate == Some(0) {
        return Err(Problem::input("--limit-rate 0 would download nothing")
            .hint("Leave it out for no limit."));
    }
    if args.name.is_some() && (wanted.is_whole() || (args.locked && args.plan.is_none())) {
        return Err(Problem::input("--name names one model, and this fetches several")
            .hint("Say which model to fetch, or leave out --name."));
    }
    if args.name.is_some() && !args.layout.is_folder() && !is_among_others(args, wanted) {
        return Err(Problem::input("--out already names the plan's file")
            .hint("Leave out --name, which is for the layouts that are folders."));
    }
    let Some(out) = &args.out else { return Ok(()) };
    if wanted.is_whole() && out.is_file() {
        return Err(Problem::input(format!(
            "{} is a file, and a whole release goes into a folder",
            out.display()
        ))
        .hint("Name a folder with --out."));
    }
    if args.layout.is_folder() && out.is_file() {
        return Err(Problem::input(format!(
            "{} is a file, and that layout is a folder",
            out.display()
        ))
        .hint("Name a folder with --out."));
    }
    if !args.layout.is_folder() && !is_among_others(args, wanted) && looks_like_folder(out) {
        return Err(Problem::input(format!(
            "{} is a folder, and --out names the plan's file",
            out.display()
        ))
        .hint(format!("Write it like --out {}.", out.join("model.plan").display())));
    }
    Ok(())
}

fn looks_like_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Whether the files get their names from their models, in the folder that `--out` names.
pub fn is_among_others(args: &Fetch, wanted: &Wanted) -> bool {
    let is_folder = |out: &PathBuf| {
        looks_like_folder(out) || (args.plan.is_none() && out.extension().is_none())
    };
    wanted.is_whole() || args.out.as_ref().is_none_or(|out| args.locked && is_folder(out))
}

pub fn default_folder(context: &Context<'_>, args: &Fetch, wanted: &Wanted) -> PathBuf {
    let own = match wanted {
        Wanted::Named(Reference::Tagged(name, tag)) => {
            format!("{}/{}/{tag}", name.namespace, name.model)
        }
        _ => Digest::of(wanted.identity()).short(),
    };
    let variant = Digest::of_json("variant", &(&context.url, &args.target, args.layout));
    context.home.join("plans").join(own).join(variant.short())
}
