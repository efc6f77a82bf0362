//! One process's view of the world's disk.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use pollster::block_on;
use sluiceway_connector::ErrorKind;

use super::world::{Bug, Effect, Process, World, lock};
use crate::store::Store;

pub(super) fn open(process: &Arc<Process>) -> Store {
    Store::new(Arc::new(FaultyStore(process.clone())), "disk".into())
}

/// Plays the operator, who deletes a half-written manifest when an error names it.
pub(super) fn remove_torn(world: &World, error: &str) -> bool {
    let named = lock(&world.torn).iter().find(|name| error.contains(*name)).cloned();
    named.is_some_and(|name| block_on(world.disk.delete(&name.into())).is_ok())
}

#[derive(Clone)]
struct FaultyStore(Arc<Process>);

impl FaultyStore {
    fn step(&self, verb: &str, path: &Path) -> (Effect, Result<()>) {
        let kind = match path.extension() {
            Some(extension) => format!("{verb} {extension}"),
            None if path.as_ref().starts_with("epochs/") => format!("{verb} claim"),
            None => verb.to_owned(),
        };
        let (effect, told) = self.0.step(&kind, path.as_ref());
        let translate = |error: sluiceway_connector::Error| match error.kind() {
            ErrorKind::Passing => Error::Generic { store: "disk", source: error.into() },
            _ => Error::PermissionDenied { path: path.to_string(), source: error.into() },
        };
        (effect, told.map_err(translate))
    }

    async fn delete_one(self, path: Path) -> Result<Path> {
        let World { disk, bug, .. } = &*self.0.world;
        let (effect, told) = self.step("delete", &path);
        if effect == Effect::Whole {
            disk.delete(&path).await?;
        }
        if *bug == Some(Bug::EagerCleanup) && path.extension() == Some("state") {
            let objects = disk.list_with_delimiter(None).await?.objects;
            if let Some(other) = objects.iter().find(|object| object.location.extension() == Some("state")) {
                disk.delete(&other.location).await?;
            }
        }
        told.map(|()| path)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let world = &self.0.world;
        let (effect, told) = self.step("write", path);
        let is_manifest = path.extension() == Some("manifest");
        let (disk, owned_path) = (world.disk.clone(), path.clone());
        match effect {
            Effect::None => {}
            Effect::Half => {
                let bytes = Bytes::from(payload);
                if disk.put_opts(path, bytes.slice(..bytes.len() / 2).into(), options).await.is_ok() && is_manifest {
                    lock(&world.torn).push(path.to_string());
                }
            }
            Effect::Later => {
                lock(&world.delayed)
                    .push(Box::new(move || drop(block_on(disk.put_opts(&owned_path, payload, options)))));
            }
            Effect::Whole => {
                let put = disk.put_opts(path, payload, options).await;
                if world.bug == Some(Bug::NoSync) && is_manifest {
                    *lock(&self.0.on_crash) = Some(Box::new(move || drop(block_on(disk.delete(&owned_path)))));
                }
                return told.and(put);
            }
        }
        Err(told.expect_err("a step that is not done fails"))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.step("read", path).1?;
        let World { disk, bug, .. } = &*self.0.world;
        if *bug == Some(Bug::NoFencing)
            && let Some(Ok(epoch)) = path.as_ref().strip_prefix("epochs/e").map(str::parse::<u64>)
            && let Ok(previous) = disk.get(&format!("epochs/e{:06}", epoch - 1).into()).await
            && previous.bytes().await? == format!("{:016x}\n", self.0.id)
        {
            return Err(Error::NotFound { path: path.to_string(), source: "hidden".into() });
        }
        disk.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        paths.and_then(move |path| store.clone().delete_one(path)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        // A listing is not atomic: it is sure to show only what exists from its start to its end.
        let before = self.0.world.disk.list_with_delimiter(prefix).await?.objects;
        self.step("list", prefix.unwrap_or(&Path::default())).1?;
        let mut listed = self.0.world.disk.list_with_delimiter(prefix).await?;
        listed
            .objects
            .retain(|object| before.iter().any(|old| old.location == object.location) || self.0.world.one_in(2));
        Ok(listed)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let (effect, told) = self.step("copy", from);
        let copied =
            if effect == Effect::Whole { self.0.world.disk.copy_opts(from, to, options).await } else { Ok(()) };
        told.and(copied)
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("the protocol writes each object in one piece")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        unreachable!("the protocol lists one folder at a time")
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the disk of process {}", self.0.id)
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
