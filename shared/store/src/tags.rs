//! Tags. Creating the next numbered revision is their compare-and-swap.

use trtfarm_core::Result;
use trtfarm_core::id::Serial;
use trtfarm_core::name::{Name, Tag};
use trtfarm_core::record::Request;
use trtfarm_core::signing::Signed;
use trtfarm_core::tag::TagRevision;

use crate::Store;
use crate::objects::numbered;

fn model_folder(name: &Name) -> String {
    format!("ns/{}/tags/{}", name.namespace, name.model)
}

fn tag_folder(name: &Name, tag: &Tag) -> String {
    format!("{}/{tag}", model_folder(name))
}

/// Holds a marker for each request that may yet move this one's tag.
pub(crate) fn pending_folder(Request { name, tag, .. }: &Request) -> String {
    format!("ns/{}/pending/{}/{tag}", name.namespace, name.model)
}

impl Store {
    /// Every name that has a tag, in order.
    pub async fn names(&self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        for namespace in self.namespaces().await? {
            let models = self.objects.names(&format!("ns/{namespace}/tags")).await?;
            names.extend(
                models.into_iter().map(|model| Name { namespace: namespace.clone(), model }),
            );
        }
        Ok(names)
    }

    pub async fn tags(&self, name: &Name) -> Result<Vec<Tag>> {
        self.objects.names(&model_folder(name)).await
    }

    pub async fn revision(&self, name: &Name, tag: &Tag) -> Result<Option<TagRevision>> {
        Ok(self.objects.newest(&tag_folder(name, tag)).await?.map(|(_, revision)| revision))
    }

    pub async fn signed_revision(&self, revision: &TagRevision) -> Result<Signed> {
        let path = numbered(&tag_folder(&revision.name, &revision.tag), revision.number);
        self.signed(&revision.name.namespace, &path).await
    }

    /// Adds a revision, unless another took its number first.
    pub async fn add_revision(&self, revision: &TagRevision, signed: &Signed) -> Result<bool> {
        let path = numbered(&tag_folder(&revision.name, &revision.tag), revision.number);
        self.put_signed(&revision.name.namespace, &path, signed).await
    }

    /// Whether a request older than this one may yet move the same tag.
    pub async fn has_earlier_pending(&self, request: &Request) -> Result<bool> {
        let pending: Vec<Serial> = self.objects.names(&pending_folder(request)).await?;
        Ok(pending.iter().any(|other| *other < request.id))
    }
}
