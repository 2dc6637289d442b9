//! `trtfarm bench`.

use std::process::ExitCode;

use trtfarm_core::Result;
use trtfarm_core::api::NewBenchmark;
use trtfarm_workflow::follow::Followed;
use trtfarm_workflow::project::Project;

use super::wait;
use crate::args::{Bench, Waiting};
use crate::context::Context;
use crate::farm::{self, Demand};
use crate::signals::Signals;
use crate::subject::AtRevision;

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Bench) -> Result<ExitCode> {
    let Waiting { priority, no_wait, timeout } = args.waiting;
    if no_wait {
        context.farm.require_lasting(farm::cannot_leave())?;
    }
    let submit = async {
        let client = context.connect().await?;
        let AtRevision { tagged, revision } =
            AtRevision::read(context, &client, &args.release).await?;
        let mut targets = Project::expand(context.project()?.as_ref(), &args.target);
        if targets.iter().any(|selector| selector.is_local()) {
            let catalog = context.farm.catalog(context, &targets, &[]).await?;
            targets =
                catalog.resolve(&tagged.name.namespace, &targets)?.iter().map(Into::into).collect();
        }
        let agents = context.farm.start_agents(context, &client, None, Demand::default()).await?;
        let (name, tag, layers) = (tagged.name, tagged.tag, args.layers);
        let asked = NewBenchmark { name, tag, revision, targets, layers, priority };
        let builds = client.benchmark(&asked).await?.into();
        Ok((client, agents, builds))
    };
    let (client, agents, builds) = signals.unless_stopped(submit).await?;
    if no_wait {
        return wait::hand_over(context, &client, builds).await;
    }
    let mut work = Followed::from(builds);
    let waited = wait::follow(context, signals, &client, &agents, &mut work, timeout).await;
    wait::finish(context, work.into(), waited)
}
