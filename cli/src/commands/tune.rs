//! `trtfarm tune`.

use std::process::ExitCode;

use trtfarm_core::Result;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_workflow::build::{self, Selection, TuneSettings, Tuner};
use trtfarm_workflow::follow::Followed;
use trtfarm_workflow::project::Saver;

use super::wait;
use crate::args::{Tune, Waiting};
use crate::context::Context;
use crate::farm::{self, Demand};
use crate::signals::Signals;

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Tune) -> Result<ExitCode> {
    let Waiting { priority, no_wait, timeout } = args.waiting;
    if no_wait {
        context.farm.require_lasting(farm::cannot_leave())?;
    }
    let project = context.project()?;
    let selection = Selection {
        model: args.model.clone(),
        name: args.name.clone(),
        targets: args.target.clone(),
        settings: (&args.shared).into(),
    };
    let requests = build::select(&selection, project.as_ref())?;
    let mut saver = args.save.then(|| Saver::new(project)).transpose()?;
    if let Some(saver) = saver.as_mut().filter(|_| args.model.is_some()) {
        requests.iter().try_for_each(|model| saver.add_for_tuning(model))?;
    }

    let settings = TuneSettings::from(args);
    let submit = async {
        let client = context.connect().await?.within(context.checkout());
        let asked = requests.iter().flat_map(|model| &model.targets);
        let selectors: Vec<Selector> = asked.map(|it| it.selector.clone()).collect();
        let catalog = context.farm.catalog(context, &selectors, &[]).await?;
        let resolve = |name: &Name, selector: &Selector| {
            catalog.resolve(&name.namespace, std::slice::from_ref(selector))
        };
        let tuner = Tuner::prepare(context, &requests, &settings, &resolve).await?;
        if args.save {
            tuner.check_saving()?;
        }
        let demand = Demand { builds: tuner.target_count(), converts: true, ..Demand::default() };
        let agents = context.farm.start_agents(context, &client, Some(&catalog), demand).await?;
        let builds = tuner.submit(&client, priority).await?;
        Ok((client, tuner, agents, builds))
    };
    let (client, tuner, agents, builds) = signals.unless_stopped(submit).await?;
    if no_wait {
        return wait::hand_over(context, &client, builds).await;
    }
    let mut work = Followed::from(builds);
    let waited = wait::follow(context, signals, &client, &agents, &mut work, timeout).await;
    if let Some(mut saver) = saver {
        let saved = tuner.save(&mut saver, &work.builds)?;
        if !saved.is_empty() {
            context.ui.say(&format!("{}: wrote {}", saver.finish().await?, saved.join("; ")));
        }
    }
    wait::finish(context, work.into(), waited)
}
