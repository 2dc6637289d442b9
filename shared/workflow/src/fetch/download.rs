//! Downloads the files of a fetch, within the room that the disk has.

use std::path::{Path, PathBuf};
use std::time::Duration;

use trtfarm_base::size::{self, MIB};
use trtfarm_client::cache::ChunkCache;
use trtfarm_client::download::Transfer;
use trtfarm_client::reuse::Reuse;
use trtfarm_client::staged::sweep;
use trtfarm_core::{Problem, Result};
use trtfarm_host::free_disk;

use super::Fetch;
use crate::Context;
use crate::deliver::{Installer, Item, Origin, Ready};

const RETRY_DEADLINE: Duration = Duration::from_secs(30);
/// Room for the chunk lists, the journal and the state.
const SMALL_FILES: u64 = MIB / 4;

/// Returns the new files, and the bytes downloaded. Chunks are taken from `seeds` where they can be.
pub async fn download(
    context: &Context<'_>,
    args: &Fetch,
    origin: &Origin,
    out: &Path,
    lacking: &[&Item],
    seeds: &[PathBuf],
) -> Result<(Ready, u64)> {
    let cache = ChunkCache::new(context.home.join("chunks"));
    let needed = lacking.iter().map(|item| item.size()).sum::<u64>() + SMALL_FILES;
    let root = args.layout.is_folder().then_some(out);
    if let Some(root) = root {
        sweep(root);
    }
    for item in lacking {
        make_room(&cache, &item.path.with_file_name("."), needed)?;
    }
    // On another disk, the cache takes a copy.
    let is_cached = origin.is_remote() && cache.shrink_until(|| has_room(cache.folder(), needed));

    let reuse = Reuse::new(is_cached.then(|| cache.clone()), seeds).await;
    let transfer = Transfer::new(reuse, args.limit_rate);
    let installer = Installer {
        client: &origin.client.with_retries_for(RETRY_DEADLINE),
        progress: context.progress,
        transfer: &transfer,
    };
    let staged = installer.stage(lacking, root).await;
    // What arrived before the link broke is kept, for the next fetch to resume from.
    if staged.as_ref().is_err_and(|problem| !problem.is_transient()) {
        transfer.reuse.discard_new();
    }
    let half_of_its_room = free_disk(cache.folder()).map(|free| free.midpoint(cache.size()));
    cache.trim(args.cache_size.min(half_of_its_room.unwrap_or(u64::MAX)));
    Ok((staged?, transfer.downloaded()))
}

fn has_room(folder: &Path, bytes: u64) -> bool {
    free_disk(folder).is_none_or(|free| free >= bytes)
}

/// Refuses a download that would only fill the disk.
fn make_room(cache: &ChunkCache, folder: &Path, bytes: u64) -> Result<()> {
    sweep(folder);
    if cache.shrink_until(|| has_room(folder, bytes)) {
        return Ok(());
    }
    let message = format!(
        "the new files need {}, and the disk of {} has {} free",
        size::show(bytes),
        folder.components().as_path().display(),
        size::show(free_disk(folder).unwrap_or(0))
    );
    Err(Problem::environment(message)
        .hint("Nothing was replaced. An update needs room for the old plan and the new one."))
}
