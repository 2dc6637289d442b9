//! One token's request for one page.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use trtfarm_core::token::TokenRole;

use super::params::Params;
use crate::Coordinator;
use crate::auth::Caller;

/// The pages' script sends it. A page that a person loads is always read afresh.
const REFRESH_HEADER: &str = "Trtfarm-Refresh";

pub struct Visit {
    pub farm: Arc<Coordinator>,
    pub caller: Caller,
    pub params: Params,
    pub is_refresh: bool,
}

impl FromRequestParts<Arc<Coordinator>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        farm: &Arc<Coordinator>,
    ) -> Result<Self, Infallible> {
        Ok(Self {
            farm: Arc::clone(farm),
            caller: parts.extensions.remove().expect("the gate has let the caller in"),
            params: Params::of(&parts.uri),
            is_refresh: parts.headers.contains_key(REFRESH_HEADER),
        })
    }
}

impl Visit {
    /// Whether it may see jobs, requests, agents and devices, and not only what is released.
    pub fn sees_work(&self) -> bool {
        self.caller.allow(&[TokenRole::Submit]).is_ok()
    }

    pub fn sees_every_name(&self) -> bool {
        self.caller.scope.names.is_empty()
    }
}
