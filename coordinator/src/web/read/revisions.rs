//! Revisions, with the way back to the requests that made them.

use trtfarm_core::Result;
use trtfarm_core::api::Revision;
use trtfarm_core::id::RequestId;
use trtfarm_core::tag::Move;

use crate::web::visit::Visit;

/// A revision, and what its reader can follow from it.
#[derive(Clone)]
pub struct Traced {
    pub revision: Revision,
    /// The request that made it, unless that is gone or is not the reader's.
    pub request: Option<RequestId>,
    /// For a promotion: whether the reader may see the tag that was copied.
    pub sees_source: bool,
}

pub async fn trace(visit: &Visit, revision: Revision) -> Result<Traced> {
    let mut request = None;
    let mut sees_source = false;
    match (&revision.moved_by, &revision.provenance.action) {
        (Move::Set { from, .. }, _) => sees_source = visit.caller.may_read(&revision.name, from),
        (Move::Build | Move::Fill | Move::Import, Some(serial)) if visit.sees_work() => {
            let id =
                RequestId { serial: serial.clone(), namespace: revision.name.namespace.clone() };
            request = visit.farm.requests.is_shown_to(&visit.caller, &id).await?.then_some(id);
        }
        _ => {}
    }
    Ok(Traced { revision, request, sees_source })
}
