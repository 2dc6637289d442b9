//! `trtfarm du`.

use std::cmp::Reverse;

use trtfarm_base::size;
use trtfarm_core::Result;
use trtfarm_core::api::{NamespaceUsage, Share, Task, TaskResult, Usage};

use super::upkeep::{other_answer, perform};
use crate::args::Grouping;
use crate::context::Context;
use crate::ui::table;

pub async fn run(context: &Context<'_>, by: Grouping) -> Result<()> {
    let TaskResult::Usage(usage) = perform(context, "measuring", Task::Usage).await? else {
        return Err(other_answer());
    };
    context.ui.result(&usage, || describe(&usage, by));
    Ok(())
}

fn describe(Usage { bytes, namespaces }: &Usage, by: Grouping) -> String {
    let models = namespaces.iter().flat_map(|namespace| &namespace.models);
    let rows = match by {
        Grouping::Namespace => {
            let row = |it: &NamespaceUsage| {
                [it.namespace.to_string(), size::show(it.bytes), size::show(it.untagged_bytes)]
            };
            table(["NAMESPACE", "SIZE", "UNTAGGED"], namespaces.iter().map(row))
        }
        Grouping::Model => {
            shares("MODEL", models.map(|it| (it.name.to_string(), it.share)).collect())
        }
        Grouping::Tag => {
            let mut rows = Vec::new();
            for (name, it) in
                models.flat_map(|model| model.tags.iter().map(|tag| (&model.name, tag)))
            {
                let mark = if it.deleted { " (deleted)" } else { "" };
                rows.push((format!("{name}:{}{mark}", it.tag), it.share));
            }
            shares("TAG", rows)
        }
    };
    let untagged = size::show(namespaces.iter().map(|it| it.untagged_bytes).sum());
    format!("{rows}{} in all, of which no tag holds {untagged}\n", size::show(*bytes))
}

fn shares(heading: &str, mut rows: Vec<(String, Share)>) -> String {
    rows.sort_by_key(|(_, share)| Reverse((share.own_bytes, share.bytes)));
    let row = |(name, share): (String, Share)| {
        [name, size::show(share.bytes), size::show(share.own_bytes)]
    };
    table([heading, "SIZE", "ITS OWN"], rows.into_iter().map(row))
}
