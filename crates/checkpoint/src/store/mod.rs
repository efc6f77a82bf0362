//! A folder or a bucket, as blocking calls whose errors name the object and say whether to try again.

mod folder;
mod name;
#[cfg(feature = "s3")]
mod s3;

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStore, ObjectStoreExt, PutMode};
use sluiceway_connector::{Error, ErrorKind, Result};

pub(crate) use name::{DataId, Object, WriteId};

#[derive(Clone)]
pub(crate) struct Store {
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    /// As the user wrote it.
    name: String,
    folder: Option<PathBuf>,
    #[cfg(feature = "s3")]
    runtime: Option<&'static tokio::runtime::Handle>,
}

/// What to do about a folder that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfAbsent {
    Create,
    Fail,
}

impl Store {
    pub(crate) fn new(objects: Arc<dyn ObjectStore>, name: String) -> Self {
        Self {
            objects,
            prefix: Path::default(),
            name,
            folder: None,
            #[cfg(feature = "s3")]
            runtime: None,
        }
    }

    pub(crate) fn open(location: &str, if_absent: IfAbsent) -> Result<Self> {
        match location.split_once("://") {
            None => Self::folder(location, if_absent),
            Some(("file", path)) => Self::folder(path, if_absent),
            #[cfg(feature = "s3")]
            Some(("s3", address)) => Self::s3(object_store::aws::AmazonS3Builder::from_env(), address),
            #[cfg(not(feature = "s3"))]
            Some(("s3", _)) => Err(Error::lasting("checkpoints in S3 need a build with the `s3` feature")),
            Some((scheme, _)) => Err(Error::lasting(format_args!(
                "checkpoints go to a folder or to s3://BUCKET/PATH, not to {scheme}://"
            ))),
        }
    }

    fn folder(path: &str, if_absent: IfAbsent) -> Result<Self> {
        let unusable =
            |cause: &dyn Display| Error::lasting(format_args!("cannot use `{path}` for checkpoints: {cause}"));
        if if_absent == IfAbsent::Create {
            folder::create(path.as_ref()).map_err(|error| unusable(&error))?;
        }
        let folder = std::fs::canonicalize(path).map_err(|error| unusable(&error))?;
        let files = LocalFileSystem::new_with_prefix(&folder).map_err(|error| unusable(&error))?;
        let name = path.trim_end_matches('/').to_owned();
        Ok(Self { folder: Some(folder), ..Self::new(Arc::new(files.with_fsync(true)), name) })
    }

    /// The objects in a subfolder.
    pub(crate) fn child(&self, name: &str) -> Self {
        let folder = self.folder.as_ref().map(|folder| folder.join(name));
        Self { prefix: self.path(name), name: self.place(name), folder, ..self.clone() }
    }

    /// The names of its objects and subfolders, in no order.
    pub(crate) fn list(&self) -> Result<Vec<String>> {
        if let Some(folder) = &self.folder {
            return folder::list(folder).map_err(|error| self.failed(ErrorKind::Lasting, "list", "", &error));
        }
        let listed = self.wait(self.objects.list_with_delimiter(Some(&self.prefix)));
        let listed = listed.map_err(|error| self.error("list", "", &error))?;
        let paths = listed.objects.iter().map(|object| &object.location).chain(&listed.common_prefixes);
        Ok(paths.filter_map(|path| Some(path.filename()?.to_owned())).collect())
    }

    pub(crate) fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let bytes = self.wait(async { self.objects.get(&self.path(name)).await?.bytes().await });
        self.if_found("read", name, bytes)
    }

    /// Reads part of an object that a manifest refers to.
    pub(crate) fn read_range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let path = self.path(name);
        let failure = match self.wait(self.objects.get_range(&path, range.clone())) {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(bytes),
            Ok(_) => Error::passing(format_args!("{}: the store sent too few bytes", self.place(name))),
            Err(error) => self.error("read", name, &error),
        };
        // Stores differ in how they answer a range past the end, and no such answer may pass for an outage.
        Err(match self.if_found("read", name, self.wait(self.objects.head(&path)))? {
            None => self.missing(name),
            Some(object) if object.size < range.end => {
                self.damaged(name, format_args!("is cut short at {} bytes", object.size))
            }
            Some(_) => failure,
        })
    }

    /// Writes an object whole or not at all, unless another has its name. Returns whether the store now holds these
    /// bytes, which it may from an earlier try whose reply was lost.
    pub(crate) fn try_create(&self, name: &str, parts: &[Bytes]) -> Result<bool> {
        let payload = parts.iter().cloned().collect();
        match self.wait(self.objects.put_opts(&self.path(name), payload, PutMode::Create.into())) {
            Ok(_) => Ok(true),
            Err(error @ StoreError::AlreadyExists { .. }) => match self.read(name)? {
                Some(stored) => Ok(stored == parts.concat()),
                // S3 also answers so while another write of the name is under way.
                None => Err(self.failed(ErrorKind::Passing, "write", name, &error)),
            },
            Err(error) => Err(self.error("write", name, &error)),
        }
    }

    /// Writes an object whose name no one else should use.
    pub(crate) fn create(&self, name: &str, parts: &[Bytes]) -> Result<()> {
        let created = self.try_create(name, parts)?;
        created
            .then_some(())
            .ok_or_else(|| Error::lasting("it exists already, with other contents").at(self.place(name)))
    }

    /// Copies an object to a subfolder without reading it. Returns whether it was there.
    pub(crate) fn copy_to(&self, child: &Self, name: &str) -> Result<bool> {
        let copied = self.wait(self.objects.copy(&self.path(name), &child.path(name)));
        Ok(self.if_found("copy", name, copied)?.is_some())
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        match &self.folder {
            Some(folder) => folder::delete(&folder.join(name))
                .map_err(|error| self.failed(ErrorKind::Lasting, "delete", name, &error)),
            None => self.if_found("delete", name, self.wait(self.objects.delete(&self.path(name)))).map(drop),
        }
    }

    /// Removes the folder itself, unless it still holds something.
    pub(crate) fn remove_if_empty(&self) {
        if let Some(folder) = &self.folder {
            std::fs::remove_dir(folder).ok();
        }
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        self.damaged(name, "is missing")
    }

    #[cold]
    pub(crate) fn damaged(&self, name: &str, how: impl Display) -> Error {
        Error::lasting(format_args!(
            "the checkpoint is damaged: {} {how}; put back a good copy, or start from a kept checkpoint in another \
             location",
            self.place(name)
        ))
    }

    pub(crate) fn place(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        // The S3 client sleeps between tries on the runtime's timer.
        #[cfg(feature = "s3")]
        let _context = self.runtime.map(|runtime| runtime.enter());
        pollster::block_on(call)
    }

    fn if_found<T>(&self, verb: &str, name: &str, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(StoreError::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.error(verb, name, &error)),
        }
    }

    fn error(&self, verb: &str, name: &str, error: &StoreError) -> Error {
        match error {
            // A service may come back, but a full or unwritable disk needs a person.
            StoreError::Generic { source, .. } if self.folder.is_some() => {
                self.failed(ErrorKind::Lasting, verb, name, &**source)
            }
            StoreError::Generic { source, .. } => self.failed(ErrorKind::Passing, verb, name, &**source),
            _ => self.failed(ErrorKind::Lasting, verb, name, error),
        }
    }

    fn failed(&self, kind: ErrorKind, verb: &str, name: &str, cause: &dyn std::error::Error) -> Error {
        Error::new(kind, format_args!("cannot {verb} {}: {}", self.place(name), one_line(cause)))
    }
}

impl Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The error with its root cause, such as a refused connection, which HTTP clients leave out.
fn one_line(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(error.source(), |cause| cause.source()).last().map(ToString::to_string);
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
