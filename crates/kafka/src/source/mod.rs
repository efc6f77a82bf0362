//! The source. [`position`] finds where to begin, [`reader`] hands out what librdkafka fetches, and [`monitor`] makes
//! the requests that a reader must not wait for.

mod chunk;
mod monitor;
mod partition;
mod position;
mod reader;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use sluiceway_connector::{
    MessageDecoder, Reader, Result, ServiceUri, Share, Sharing, Source, SourceContext, SourceInfo, Timestamp,
};

use self::chunk::Decoding;
use self::reader::TopicReader;
use crate::Topic;

/// Reads a topic, with a split for each partition. It sees only committed messages.
pub struct KafkaSource<T> {
    settings: Settings,
    decoder: Arc<dyn MessageDecoder<T>>,
}

#[derive(Clone, Debug)]
struct Settings {
    topic: Topic,
    start: Start,
    until_end: bool,
    group: Option<String>,
    allow_gaps: bool,
}

/// Where a job that has no checkpoint begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message that the topic still holds.
    #[default]
    Earliest,
    /// After the newest committed message.
    Latest,
    /// In each partition, at the first message whose timestamp is at or after this.
    Time(Timestamp),
    /// At the offsets of the [group](KafkaSource::group), or the oldest message where it has none.
    Group,
}

/// `earliest`, `latest`, `group`, an RFC 3339 time, or milliseconds since 1970.
impl FromStr for Start {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let date = || chrono::DateTime::parse_from_rfc3339(text).map(|time| time.timestamp_millis());
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "group" => Ok(Self::Group),
            _ => text.parse().or_else(|_| date()).map(|millis| Self::Time(Timestamp::from_millis(millis))).map_err(
                |_| "expected earliest, latest, group, a time such as 2026-01-31T09:00:00Z, or milliseconds since 1970",
            ),
        }
    }
}

impl<T> KafkaSource<T> {
    /// Reads the topic from its start, without end.
    pub fn new(topic: Topic, decoder: impl MessageDecoder<T>) -> Self {
        Self { settings: Settings::new(topic), decoder: Arc::new(decoder) }
    }

    /// From `kafka://USER:PASSWORD@HOST:PORT/TOPIC`, with the options `start`, `until=end`, `group`, `allow_gaps`,
    /// `tls`, `ca`, and librdkafka's own.
    pub fn from_uri(uri: ServiceUri, decoder: Arc<dyn MessageDecoder<T>>) -> Result<Self> {
        Ok(Self { settings: Settings::from_uri(uri)?, decoder })
    }

    /// Where to begin when there is no checkpoint.
    #[must_use]
    pub fn start(mut self, start: Start) -> Self {
        self.settings.start = start;
        self
    }

    /// Makes the topic finite: it ends where it stood at the job's first start.
    #[must_use]
    pub fn until_end(mut self) -> Self {
        self.settings.until_end = true;
        self
    }

    /// The consumer group that checkpointed offsets are committed to, for lag monitors. By default it is `sluiceway-`
    /// and the job's name. The job never joins the group, and resumes from its checkpoint alone.
    #[must_use]
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.settings.group = Some(group.into());
        self
    }

    /// When the next message to read has been deleted, warns and goes on from the oldest, instead of stopping the job.
    #[must_use]
    pub fn allow_gaps(mut self) -> Self {
        self.settings.allow_gaps = true;
        self
    }
}

impl Settings {
    fn new(topic: Topic) -> Self {
        Self { topic, start: Start::default(), until_end: false, group: None, allow_gaps: false }
    }

    fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        struct End;

        impl FromStr for End {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                if text == "end" { Ok(Self) } else { Err("its only value is `end`") }
            }
        }

        Ok(Self {
            start: uri.take("start")?.unwrap_or_default(),
            until_end: uri.take::<End>("until")?.is_some(),
            group: uri.take("group")?,
            allow_gaps: uri.take("allow_gaps")?.unwrap_or(false),
            topic: Topic::from_uri(uri, &["start", "until", "group", "allow_gaps"])?,
        })
    }
}

impl<T: 'static> Source<T> for KafkaSource<T> {
    fn info(&self) -> SourceInfo {
        SourceInfo {
            name: self.settings.topic.to_string(),
            identity: self.settings.topic.identity(),
            finite: self.settings.until_end,
            replayable: true,
            ..SourceInfo::default()
        }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        self.open_share(cx, Share::WHOLE)
    }

    fn sharing(&self) -> Sharing {
        Sharing::by_split::<position::Position>()
    }

    fn open_share(&self, cx: SourceContext, share: Share) -> Result<Box<dyn Reader<T>>> {
        let reader = TopicReader::open(&self.settings, cx, share).map_err(|error| error.at(&self.settings.topic))?;
        Ok(Box::new(Decoding { reader, decoder: self.decoder.clone() }))
    }
}

impl<T> fmt::Debug for KafkaSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSource").field(&self.settings).finish()
    }
}
