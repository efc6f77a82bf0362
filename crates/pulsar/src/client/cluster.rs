use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use magnetar_proto::pb::{self, command_lookup_topic_response::LookupType};
use sluiceway_connector::{Error, Result};
use tokio_rustls::TlsConnector;

use super::connection::{Connection, Route};
use super::tls;
use super::wire::{command, refusal, unexpected};
use crate::topic::Address;
use crate::{PulsarTopic, lock};

const MAX_REDIRECTS: usize = 20;

/// The brokers that serve a topic, with one connection to each.
pub struct Cluster {
    pub(crate) topic: PulsarTopic,
    tls: Option<TlsConnector>,
    connections: Mutex<HashMap<Route, Arc<Slot>>>,
}

/// Locked while connecting, so that partitions share one attempt and a dead broker holds up no other.
type Slot = tokio::sync::Mutex<Option<Arc<Connection>>>;

/// How a topic is divided. A plain topic counts as one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partitions {
    pub count: u32,
    pub plain: bool,
}

impl Cluster {
    pub fn new(topic: &PulsarTopic) -> Result<Arc<Self>> {
        if topic.ca.is_some() && !topic.service.tls {
            return Err(Error::lasting("`ca` is given, but pulsar:// does not use TLS; use pulsar+ssl://"));
        }
        let tls = topic.service.tls.then(|| tls::connector(topic.ca.as_deref())).transpose()?;
        Ok(Arc::new(Self { topic: topic.clone(), tls, connections: Mutex::default() }))
    }

    /// The topic's partitions. It is an error if there is no such topic, unless the broker may `create` it.
    pub async fn partitions(&self, create: bool) -> Result<Partitions> {
        let connection = self.connection(self.service()).await?;
        let answer = connection.request(|request_id| {
            command!(PartitionedMetadata, partition_metadata: pb::CommandPartitionedTopicMetadata {
                topic: self.topic.full_name(),
                request_id,
                metadata_auto_creation_enabled: Some(create),
                ..Default::default()
            })
        });
        let answer = answer.await?.partition_metadata_response.ok_or_else(unexpected)?;
        match answer.error {
            Some(code) => Err(refusal(code, answer.message())),
            None => Ok(Partitions { count: answer.partitions().max(1), plain: answer.partitions() == 0 }),
        }
    }

    /// Waits until the topic has more partitions than it had.
    pub(crate) async fn more_partitions(&self, known: Partitions) -> Partitions {
        loop {
            tokio::time::sleep(self.topic.partition_poll).await;
            // An outage is reported by the partitions that are open.
            if let Ok(now) = self.partitions(false).await
                && now.count > known.count
            {
                return now;
            }
        }
    }

    /// The full name of a partition, which brokers treat as a topic of its own.
    pub fn partition_name(&self, partitions: Partitions, index: u32) -> String {
        let topic = self.topic.full_name();
        if partitions.plain { topic } else { format!("{topic}-partition-{index}") }
    }

    /// The largest message that the cluster takes.
    pub(crate) async fn max_message_size(&self, partition: &str) -> Result<usize> {
        Ok(self.owner(partition).await?.max_message_size)
    }

    /// A connection to the broker that serves the partition now.
    pub(super) async fn owner(&self, partition: &str) -> Result<Arc<Connection>> {
        let (mut connection, mut authoritative) = (self.connection(self.service()).await?, false);
        for _ in 0..MAX_REDIRECTS {
            let answer = connection.request(|request_id| {
                command!(Lookup, lookup_topic: pb::CommandLookupTopic {
                    topic: partition.into(),
                    request_id,
                    authoritative: Some(authoritative),
                    advertised_listener_name: self.topic.listener.clone(),
                    ..Default::default()
                })
            });
            let answer = answer.await?.lookup_topic_response.ok_or_else(unexpected)?;
            if answer.response() == LookupType::Failed {
                return Err(refusal(answer.error.unwrap_or_default(), answer.message()));
            }
            connection = self.connection(self.route(&answer)?).await?;
            if answer.response() == LookupType::Connect {
                return Ok(connection);
            }
            authoritative = answer.authoritative();
        }
        Err(Error::passing("the brokers keep redirecting to one another"))
    }

    fn service(&self) -> Route {
        Route { address: self.topic.service.clone(), proxied_broker: None }
    }

    fn route(&self, answer: &pb::CommandLookupTopicResponse) -> Result<Route> {
        if self.topic.tunnel {
            return Ok(self.service());
        }
        let url = if self.tls.is_some() { answer.broker_service_url_tls() } else { answer.broker_service_url() };
        let broker = url.parse().and_then(|uri| Address::of(&uri));
        let broker = broker.map_err(|_| Error::lasting("the topic's broker advertises no address for this scheme"))?;
        Ok(match answer.proxy_through_service_url() {
            true => Route { proxied_broker: Some(broker), ..self.service() },
            false => Route { address: broker, proxied_broker: None },
        })
    }

    async fn connection(&self, route: Route) -> Result<Arc<Connection>> {
        let slot = lock(&self.connections).entry(route.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(open) = slot.as_ref().filter(|connection| connection.is_open()) {
            return Ok(open.clone());
        }
        Ok(slot.insert(Connection::open(&route, self.tls.as_ref(), self.topic.token.as_ref()).await?).clone())
    }
}
