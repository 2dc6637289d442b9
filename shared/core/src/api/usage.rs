//! What uses the store. Plans and models share chunks, so the parts add up to more than the whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::{Name, Namespace, Tag};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub bytes: u64,
    pub namespaces: Vec<NamespaceUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NamespaceUsage {
    pub namespace: Namespace,
    /// All that it stores.
    pub bytes: u64,
    /// What no tag holds: pinned and untagged plans, failed builds' models, logs and records.
    pub untagged_bytes: u64,
    pub models: Vec<ModelUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModelUsage {
    pub name: Name,
    #[serde(flatten)]
    pub share: Share,
    pub tags: Vec<TagUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TagUsage {
    pub tag: Tag,
    /// Whether it has been deleted, and waits for `gc`.
    pub deleted: bool,
    #[serde(flatten)]
    pub share: Share,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Share {
    /// The chunks of the plans and the sources of every stored revision.
    pub bytes: u64,
    /// Those that no other tag and no pin holds.
    pub own_bytes: u64,
}
