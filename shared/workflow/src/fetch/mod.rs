//! Puts a release's plans in place on this host.

mod check_in;
mod choice;
mod destination;
mod download;
mod edits;
mod flags;
mod hooks;
mod owner;
mod records;
mod resolve;
mod settings;
mod state;
mod wanted;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trtfarm_client::Client;
use trtfarm_core::api::SnapshotQuery;
use trtfarm_core::name::{DeviceName, ModelName};
use trtfarm_core::selector::Selector;
use trtfarm_core::signing::Signed;
use trtfarm_core::{Code, Digest, Problem, Result};

use self::check_in::Reporter;
use self::choice::Chooser;
use self::destination::Destination;
use self::download::download;
use self::edits::EditGuard;
use self::flags::{check_flags, default_folder, is_among_others};
use self::resolve::{Resolved, resolve};
use self::settings::GivenSettings;
use self::state::State;
pub use self::state::{Fetched, FetchedPlan};
pub use self::wanted::Asked;
use self::wanted::Wanted;
use crate::Context;
use crate::deliver::bundle::Bundle;
use crate::deliver::layout::Layout;
use crate::deliver::{Installer, Origin, Replacement};

/// What to fetch, and how. Each field is the flag of `trtfarm fetch` with that name.
pub struct Fetch {
    pub plan: Option<Asked>,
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
    let settings = GivenSettings::read(args)?;
    let (origin, wanted) = match &args.bundle {
        Some(path) => {
            let bundle = Bundle::open(path)?;
            let wanted = Wanted::of_bundle(context, args, &bundle)?;
            (Origin::bundle(Client::new(Arc::new(bundle), None)), wanted)
        }
        None => {
            let origin = Origin::farm(context, connect.await?);
            let wanted = Wanted::of_farm(context, args, &origin.client).await?;
            (origin, wanted)
        }
    };
    check_flags(args, &wanted)?;
    let reporter = Reporter { origin: &origin, args };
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
        Some(old) if old.asked == asked && is_current(&reporter, &wanted, &old).await? => {
            (old, None)
        }
        _ => {
            let resolved =
                resolve(context, args, &origin, &chooser, &wanted, &settings, &out).await?;
            let fetched = resolved.fetched.clone();
            let mut state = State::new(asked, origin.name(), wanted.identity(), fetched);
            let is_chosen = matches!(wanted, Wanted::Revision(..));
            if let Some(old) =
                old.as_ref().filter(|_| !origin.is_local() && !args.force && !is_chosen)
            {
                old.allow_successor(&state)?;
            }
            let kept = old.as_ref().map(|old| old.fetched.clone());
            let installed =
                install(context, args, &origin, &destination, old, &mut state, &resolved).await;
            let told = match &installed {
                Ok(_) => reporter.has(&state.fetched).await.map(drop),
                Err(Problem { code: Code::CheckFailed, .. }) => {
                    reporter.has_rejected(&state.fetched, kept.as_ref()).await
                }
                Err(_) => Ok(()),
            };
            if let Err(problem) = told {
                context
                    .progress
                    .warn(&format!("the farm was not told of this fetch: {}", problem.message));
            }
            (state, installed?)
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

/// Whether the files of the last fetch are untouched, and no tag has moved since.
async fn is_current(reporter: &Reporter<'_>, wanted: &Wanted, old: &State) -> Result<bool> {
    if reporter.args.force || reporter.args.bundle.is_some() || !old.is_intact() {
        return Ok(false);
    }
    let holdings = old.fetched.holdings();
    if let Wanted::Whole(names, tag) = wanted {
        // A model may have joined the release, or left it.
        let query = SnapshotQuery { names: names.clone(), tag: tag.clone() };
        let models = reporter.origin.client.snapshot(&query).await?.models;
        let offered = models.values().map(|release| release.revision.as_ref().map(Signed::digest));
        if !offered.eq(holdings.iter().map(|holding| holding.digest)) {
            return Ok(false);
        }
    }
    let newest = reporter.has(&old.fetched).await?;
    let is_newest = holdings.iter().zip(&newest).all(|(holding, newest)| holding.is_at(newest));
    Ok(is_newest || matches!(wanted, Wanted::Revision(..)))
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
        Some(old) if args.layout == Layout::Triton || resolved.is_whole => old.files_beyond(items),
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
    let whole = resolved.is_whole.then_some(out);
    replacement.apply(ready, &obsolete, (whole, context.progress), destination.journal())?;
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
