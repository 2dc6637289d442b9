//! Puts a release's plans in place on this host.

mod choice;
mod destination;
mod download;
mod edits;
mod hooks;
mod owner;
mod resolve;
mod settings;
mod state;
mod wanted;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trtfarm_client::Client;
use trtfarm_core::api::{CheckIn, Newest};
use trtfarm_core::name::{DeviceName, ModelName, Name, Reference};
use trtfarm_core::selector::Selector;
use trtfarm_core::{Digest, Problem, Result};

use self::choice::Chooser;
use self::destination::Destination;
use self::download::download;
use self::edits::EditGuard;
use self::resolve::{Resolved, resolve};
use self::settings::GivenSettings;
use self::state::State;
pub use self::state::{Fetched, FetchedPlan};
use self::wanted::{Wanted, wanted};
use crate::Context;
use crate::deliver::bundle::Bundle;
use crate::deliver::layout::Layout;
use crate::deliver::{Installer, Origin, Replacement};

/// What to fetch, and how. Each field is the flag of `trtfarm fetch` with that name.
pub struct Fetch {
    pub plan: Option<Reference>,
    pub target: Vec<Selector>,
    pub out: Option<PathBuf>,
    pub layout: Layout,
    pub settings: Option<PathBuf>,
    pub name: Option<ModelName>,
    pub locked: bool,
    pub bundle: Option<PathBuf>,
    pub check: Option<String>,
    pub on_change: Option<String>,
    pub limit_rate: Option<u64>,
    pub cache_size: u64,
    pub allow_imported: bool,
    pub force: bool,
    pub device: Option<DeviceName>,
}

pub struct Done {
    pub fetched: Fetched,
    /// The bytes downloaded, or `None` if every file was in place.
    pub downloaded: Option<u64>,
}

/// `connect` is not awaited for a bundle.
pub async fn run(
    context: &Context<'_>,
    args: &Fetch,
    connect: impl Future<Output = Result<Client>>,
) -> Result<Done> {
    check_flags(args)?;
    let settings = GivenSettings::read(args)?;
    let (origin, bundled) = match &args.bundle {
        Some(path) => {
            let bundle = Bundle::open(path)?;
            let reference = bundle.reference();
            (Origin::bundle(Client::new(Arc::new(bundle), None)), Some(reference))
        }
        None => (Origin::farm(context, connect.await?), None),
    };
    let wanted = wanted(context, args, bundled)?;
    let chooser = Chooser::new(context, &origin, args).await?;
    let out = args.out.clone().unwrap_or_else(|| default_folder(context, args, &wanted));
    let destination = Destination::take(context, &out, &wanted, args.name.as_ref()).await?;
    let asked = Digest::of_json(
        "fetch",
        &(
            env!("CARGO_PKG_VERSION"),
            origin.name(),
            &context.given_keys,
            wanted.identity(),
            chooser.identity(),
            out.to_string_lossy(),
            args.layout,
            settings.identity(),
            &args.name,
            args.allow_imported,
        ),
    );

    let old = destination.state();
    let (mut state, downloaded) = match old {
        Some(old) if old.asked == asked && is_current(&origin, args, &wanted, &old).await? => {
            (old, None)
        }
        _ => {
            let resolved =
                resolve(context, args, &origin, &chooser, &wanted, &settings, &out).await?;
            let fetched = resolved.fetched.clone();
            let mut state = State::new(asked, origin.name(), wanted.identity(), fetched);
            if let Some(old) = old.as_ref().filter(|_| !origin.is_local() && !args.force) {
                old.allow_successor(&state)?;
            }
            let downloaded =
                install(context, args, &origin, &destination, old, &mut state, &resolved).await?;
            if let Err(problem) = check_in(&origin, args, &wanted, &state.fetched).await {
                context
                    .progress
                    .warn(&format!("the farm was not told of this fetch: {}", problem.message));
            }
            (state, downloaded)
        }
    };
    if state.owes_hook
        && let Some(command) = &args.on_change
    {
        hooks::run("--on-change", command, &state.fetched).await.map_err(|problem| {
            problem.hint("The new plan stays in place, and the next fetch runs the command again.")
        })?;
        state.owes_hook = false;
        destination.save(&state);
    }
    Ok(Done { fetched: state.fetched, downloaded })
}

/// Whether the files of the last fetch are untouched, and the tag has not moved since.
async fn is_current(origin: &Origin, args: &Fetch, wanted: &Wanted, old: &State) -> Result<bool> {
    if args.force || args.bundle.is_some() || !old.is_intact() {
        return Ok(false);
    }
    // Plans that are named by digest have no tag to move.
    Ok(check_in(origin, args, wanted, &old.fetched).await?.is_none_or(|newest| old.is_at(&newest)))
}

fn check_flags(args: &Fetch) -> Result<()> {
    if args.target.len() > 1 && args.layout != Layout::Triton {
        return Err(
            Problem::input("only --layout triton takes several targets").hint("Give one --target.")
        );
    }
    if args.limit_rate == Some(0) {
        return Err(Problem::input("--limit-rate 0 would download nothing")
            .hint("Leave it out for no limit."));
    }
    if args.name.is_some() && args.locked && args.plan.is_none() {
        return Err(Problem::input("--name names one model, and --locked alone fetches them all")
            .hint("Say which model to fetch, or leave out --name."));
    }
    if args.name.is_some() && !args.layout.is_folder() && !is_among_others(args) {
        return Err(Problem::input("--out already names the plan's file")
            .hint("Leave out --name, which is for the layouts that are folders."));
    }
    let Some(out) = &args.out else { return Ok(()) };
    if args.layout.is_folder() && out.is_file() {
        return Err(Problem::input(format!(
            "{} is a file, and that layout is a folder",
            out.display()
        ))
        .hint("Name a folder with --out."));
    }
    if !args.layout.is_folder() && !is_among_others(args) && looks_like_folder(out) {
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
fn is_among_others(args: &Fetch) -> bool {
    let is_folder = |out: &PathBuf| {
        looks_like_folder(out) || (args.plan.is_none() && out.extension().is_none())
    };
    args.out.as_ref().is_none_or(|out| args.locked && is_folder(out))
}

fn default_folder(context: &Context<'_>, args: &Fetch, wanted: &Wanted) -> PathBuf {
    let own = match wanted {
        Wanted::Named(Reference::Tagged(name, tag)) => {
            format!("{}/{}/{tag}", name.namespace, name.model)
        }
        _ => Digest::of(wanted.identity()).short(),
    };
    let variant = Digest::of_json("variant", &(&context.url, &args.target, args.layout));
    context.home.join("plans").join(own).join(variant.short())
}

/// Tells the farm what this device has, and returns the tag's newest revision.
async fn check_in(
    origin: &Origin,
    args: &Fetch,
    wanted: &Wanted,
    fetched: &Fetched,
) -> Result<Option<Newest>> {
    let (Wanted::Named(Reference::Tagged(name, tag)), Some(revision), None) =
        (wanted, fetched.revision, &args.bundle)
    else {
        return Ok(None);
    };
    let own = || Name::from_stem(&trtfarm_host::name()).model.as_str().parse();
    let targets = fetched.plans.iter().map(|plan| plan.target.id().clone()).collect();
    let device = args.device.clone().map_or_else(own, Ok)?;
    let check_in = CheckIn { device, revision, targets };
    origin.client.check_in(name, tag, &check_in, fetched.revision_digest).await.map(Some)
}

/// Puts the files in place and saves `state`. Returns the bytes downloaded, or `None` if every file
/// was in place.
async fn install(
    context: &Context<'_>,
    args: &Fetch,
    origin: &Origin,
    destination: &Destination<'_>,
    old: Option<State>,
    state: &mut State,
    resolved: &Resolved,
) -> Result<Option<u64>> {
    let items = &resolved.items;
    let lacking = Installer::lacking(items).await?;
    let states = destination.all_states();
    let guard = EditGuard { context, args, origin, states: &states };
    let cleared = guard.check(&resolved.configs, &lacking).await?;
    owner::warn_of_takeover(context.progress, args, &states, resolved, &lacking);
    let obsolete = match &old {
        Some(old) if args.layout == Layout::Triton => old.files_beyond(items),
        _ => Vec::new(),
    };
    if lacking.is_empty() && obsolete.is_empty() {
        // With no record of them, they may be those of a fetch that was killed during its check.
        if !old.as_ref().is_some_and(State::is_intact) {
            check(args, &state.fetched, "The files were in place already, and they stay.").await?;
        }
        state.owes_hook = args.on_change.is_some() && old.is_some_and(|old| old.owes_hook);
        state.note_files(items);
        destination.save(state);
        return Ok(None);
    }

    let stored = items.iter().filter(|item| item.stored.is_some()).map(|item| item.path.clone());
    let seeds: Vec<PathBuf> = stored.chain(obsolete.iter().cloned()).collect();
    let mut replacement = Replacement::begin(&lacking, destination.journal_path())?;
    let out = Path::new(&resolved.fetched.path);
    let (ready, downloaded) = download(context, args, origin, out, &lacking, &seeds).await?;
    cleared.confirm()?;
    replacement.apply(ready, &obsolete, destination.journal())?;
    check(args, &state.fetched, "The files are as they were before this fetch.").await?;
    // The hook is owed before the new files are final, so that no kill can lose it.
    state.owes_hook = args.on_change.is_some();
    state.note_files(items);
    destination.save(state);
    replacement.keep();
    Ok(Some(downloaded))
}

async fn check(args: &Fetch, fetched: &Fetched, hint: &str) -> Result<()> {
    let Some(command) = &args.check else { return Ok(()) };
    hooks::run("--check", command, fetched).await.map_err(|problem| problem.hint(hint))
}
