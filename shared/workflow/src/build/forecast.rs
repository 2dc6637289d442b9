//! What a build would do, with nothing computed or uploaded.

use futures::future::try_join_all;
use serde::Serialize;
use trtfarm_core::api::Lookup;
use trtfarm_core::name::Name;
use trtfarm_core::target::Target;
use trtfarm_core::{Digest, Result};

use super::check;
use super::prepare::{PreparedModel, Variant};
use super::submit::Submitter;

words! {
    Action, "action" {
        Hit = "hit",
        Verify = "verify",
        Build = "build",
        Search = "search",
    }
}

#[derive(Serialize)]
pub struct Forecast {
    pub name: Name,
    pub target: Target,
    /// Null until a search has found its batch.
    pub key: Option<Digest>,
    pub cached: bool,
    pub optional: bool,
    pub action: Action,
}

impl Submitter<'_> {
    pub async fn forecast(&self) -> Result<Vec<Forecast>> {
        let mut each = Vec::new();
        for model in self.models {
            let built = model.variants.iter().filter(|variant| !variant.targets.is_empty());
            each.extend(built.map(|variant| self.forecast_variant(model, variant)));
        }
        Ok(try_join_all(each).await?.into_iter().flatten().collect())
    }

    async fn forecast_variant(
        &self,
        model: &PreparedModel<'_>,
        variant: &Variant<'_>,
    ) -> Result<Vec<Forecast>> {
        let plain = self.plain(model.name, variant);
        let mut checked = plain.clone();
        let (Lookup { missing: unbuilt, targets, .. }, aim) = tokio::try_join!(
            self.client.look_up(&plain),
            check::aim(&self.client, &mut checked, variant)
        )?;
        let unchecked = aim.lookup.missing;
        let mut all = Vec::new();
        for prospect in targets {
            let action = if variant.inputs.batch.is_some() {
                Action::Search
            } else if unbuilt.contains(&prospect.target) {
                Action::Build
            } else if unchecked.contains(&prospect.target) {
                Action::Verify
            } else {
                Action::Hit
            };
            all.push(Forecast {
                name: model.name.clone(),
                key: (action != Action::Search).then_some(prospect.key),
                cached: matches!(action, Action::Hit | Action::Verify),
                optional: model.is_optional(&prospect.target),
                target: prospect.target,
                action,
            });
        }
        Ok(all)
    }
}
