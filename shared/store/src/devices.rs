//! What devices have said of the tags that they fetch.

use futures::{StreamExt, TryStreamExt};
use trtfarm_core::Result;
use trtfarm_core::name::{DeviceName, ModelName, Name, Namespace, Tag, Tagged};
use trtfarm_core::record::DeviceRecord;

use crate::Store;
use crate::objects::PARALLEL;
use crate::path::{Folder, Item, ObjectPath};

fn device_path(name: &Name, tag: &Tag, device: &DeviceName, number: u64) -> ObjectPath {
    let model = name.model.clone();
    Item::Device { model, tag: tag.clone(), device: device.clone(), number }.within(&name.namespace)
}

impl Store {
    /// Stores what a device has, if that is news. A rejection stands until the device has
    /// something else, or rejects another revision.
    pub async fn note_device(
        &self,
        name: &Name,
        tag: &Tag,
        mut record: DeviceRecord,
    ) -> Result<()> {
        let folder = Folder::device(&name.namespace, &name.model, tag, &record.device);
        let said = (record.revision, record.targets.clone());
        if record.rejected.is_none() && self.devices.get(&folder).as_ref() == Some(&said) {
            return Ok(());
        }
        let last = self.last_report(name, tag, &record.device).await?;
        let number = last.as_ref().map_or(1, |(number, _)| number + 1);
        let same =
            last.map(|(_, last)| last).filter(|it| (it.revision, &it.targets) == (said.0, &said.1));
        if same
            .as_ref()
            .is_none_or(|it| record.rejected.is_some_and(|new| it.rejected != Some(new)))
        {
            record.fetched = same.map_or(record.fetched, |it| it.fetched);
            self.objects.create(&device_path(name, tag, &record.device, number), &record).await?;
        }
        self.devices.insert(folder, said);
        Ok(())
    }

    pub async fn device(
        &self,
        name: &Name,
        tag: &Tag,
        device: &DeviceName,
    ) -> Result<Option<DeviceRecord>> {
        Ok(self.last_report(name, tag, device).await?.map(|(_, record)| record))
    }

    /// The first `count` devices after `after`, in [`crate::backend::listing_order`].
    pub async fn device_names(
        &self,
        name: &Name,
        tag: &Tag,
        after: Option<&DeviceName>,
        count: usize,
    ) -> Result<Vec<DeviceName>> {
        let folder = Folder::devices(&name.namespace, &name.model, tag);
        self.objects.folders_after(&folder, after.map(DeviceName::as_str), count).await
    }

    async fn last_report(
        &self,
        name: &Name,
        tag: &Tag,
        device: &DeviceName,
    ) -> Result<Option<(u64, DeviceRecord)>> {
        let folder = Folder::device(&name.namespace, &name.model, tag, device);
        self.objects.newest(&folder, |number| device_path(name, tag, device, number)).await
    }

    pub async fn reports_of(
        &self,
        name: &Name,
        tag: &Tag,
        names: Vec<DeviceName>,
    ) -> Result<Vec<DeviceRecord>> {
        let read = |device: DeviceName| async move { self.last_report(name, tag, &device).await };
        let found: Vec<_> =
            futures::stream::iter(names).map(read).buffered(PARALLEL).try_collect().await?;
        Ok(found.into_iter().flatten().map(|(_, record)| record).collect())
    }

    /// The tags of a namespace that some device has fetched.
    pub async fn followed_tags(&self, namespace: &Namespace) -> Result<Vec<Tagged>> {
        let models = self.objects.names(&Folder::all_devices(namespace)).await?;
        let read = |model: ModelName| async move {
            let tags = self.objects.names(&Folder::all_devices(namespace).child(&model)).await?;
            let name = Name { namespace: namespace.clone(), model };
            Ok(Vec::from_iter(tags.into_iter().map(|tag| Tagged { name: name.clone(), tag })))
        };
        futures::stream::iter(models).map(read).buffered(PARALLEL).try_concat().await
    }
}
