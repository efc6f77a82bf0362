//! Each partition is read through a cursor that the broker does not store, so the checkpoint alone says where to go on.
//!
//! A [`fetcher`] per partition fills a [`feed`], from which the [`reader`] cuts [`chunk`]s. With checkpoints, a
//! [`hold`] per partition keeps the broker from deleting what a restart would need.

mod chunk;
mod feed;
mod fetcher;
mod hold;
mod position;
mod reader;

use std::str::FromStr;
use std::sync::Arc;

use sluiceway_connector::{
    MessageDecoder, Reader, Result, ServiceUri, Share, Sharing, Source, SourceContext, SourceInfo,
};

use self::position::Saved;
use self::reader::{Decoding, TopicReader};
use crate::PulsarTopic;

/// Reads a Pulsar topic, with a split for each partition.
pub struct PulsarSource<T> {
    topic: PulsarTopic,
    options: Options,
    decoder: Arc<dyn MessageDecoder<T>>,
}

#[derive(Clone, Default)]
struct Options {
    start: Start,
    until_end: bool,
    allow_gap: bool,
    subscription: Option<String>,
}

/// Where a new job starts to read. A partition that is added later is always read from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message that the broker has kept.
    #[default]
    Earliest,
    /// After the newest.
    Latest,
}

impl FromStr for Start {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => Err("it must be `earliest` or `latest`"),
        }
    }
}

impl<T> PulsarSource<T> {
    /// Reads the topic from its start, without end.
    pub fn new(topic: PulsarTopic, decoder: impl MessageDecoder<T>) -> Self {
        Self { topic, options: Options::default(), decoder: Arc::new(decoder) }
    }

    /// Reads `pulsar://HOST:PORT/TENANT/NAMESPACE/TOPIC`, whose options are named after the builders' methods.
    pub fn from_uri(uri: ServiceUri, decoder: Arc<dyn MessageDecoder<T>>) -> Result<Self> {
        let (topic, options) = parse(uri)?;
        Ok(Self { topic, options, decoder })
    }

    /// Where a new job starts.
    #[must_use]
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = start;
        self
    }

    /// Ends where the topic stood at the job's first start.
    #[must_use]
    pub fn until_end(mut self) -> Self {
        self.options.until_end = true;
        self
    }

    /// If the position to resume from has been deleted, goes on from the oldest message left in place of stopping.
    #[must_use]
    pub fn allow_gap(mut self) -> Self {
        self.options.allow_gap = true;
        self
    }

    /// Names the subscription that holds messages until they are checkpointed. The default is `sluiceway-JOB`.
    #[must_use]
    pub fn subscription(mut self, name: impl Into<String>) -> Self {
        self.options.subscription = Some(name.into());
        self
    }
}

fn parse(mut uri: ServiceUri) -> Result<(PulsarTopic, Options)> {
    struct End;

    impl FromStr for End {
        type Err = &'static str;

        fn from_str(text: &str) -> Result<Self, Self::Err> {
            if text == "end" { Ok(Self) } else { Err("it must be `end`") }
        }
    }

    let options = Options {
        start: uri.take("start")?.unwrap_or_default(),
        until_end: uri.take::<End>("until")?.is_some(),
        allow_gap: uri.take("allow_gap")?.unwrap_or(false),
        subscription: uri.take("subscription")?,
    };
    Ok((PulsarTopic::from_uri(uri, &["start", "until", "allow_gap", "subscription"])?, options))
}

impl<T: 'static> Source<T> for PulsarSource<T> {
    fn info(&self) -> SourceInfo {
        SourceInfo {
            name: self.topic.to_string(),
            identity: self.topic.full_name(),
            finite: self.options.until_end,
            replayable: true,
            ..SourceInfo::default()
        }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        self.open_share(cx, Share::WHOLE)
    }

    fn sharing(&self) -> Sharing {
        Sharing::BySplit(Saved::join)
    }

    fn open_share(&self, cx: SourceContext, share: Share) -> Result<Box<dyn Reader<T>>> {
        let reader =
            TopicReader::open(&self.topic, &self.options, &cx, share).map_err(|error| error.at(&self.topic))?;
        Ok(Box::new(Decoding { reader, decoder: self.decoder.clone() }))
    }
}
