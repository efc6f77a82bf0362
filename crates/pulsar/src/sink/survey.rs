use sluiceway_connector::{Result, Support};

use super::Target;
use crate::client::{Admin, Cluster, Network, OPEN_PATIENCE, Producer, Retry};

/// Room in a message for its metadata, apart from the key.
const METADATA_BYTES: usize = 256;

/// What a topic can take and promise.
pub(super) struct Survey {
    pub(super) support: Support,
    /// The most bytes of key and value.
    pub(super) max_record_bytes: usize,
}

impl Survey {
    /// Opens a producer, which proves the login and the topic, but sends nothing.
    pub(super) fn take(target: &Target) -> Result<Self> {
        let (network, cluster) = (Network::start()?, Cluster::new(&target.topic)?);
        let admin = Admin::new(&target.topic, target.admin.as_deref())?;
        let layout = network.block_on(cluster.partitions(target.create))?;
        let (partition, name) = (cluster.partition_name(layout, 0), crate::unique_name("sluiceway-check"));
        let open = || async {
            Ok((Producer::open(&cluster, &partition, &name).await?, cluster.max_message_size(&partition).await?))
        };
        let (_producer, broker_limit) = network.block_on(Retry::within(OPEN_PATIENCE).run(&partition, open))?;

        let deduplicates = admin.deduplicates(&partition, &name);
        let topic_limit = deduplicates.as_ref().ok().and_then(|_| admin.max_message_size(&target.topic.full_name()));
        let support = match deduplicates {
            Ok(true) => Support::ExactlyOnce,
            Ok(false) => Support::IdenticalRepeats(
                "deduplication is off for the topic; turn it on with `pulsar-admin namespaces set-deduplication`"
                    .into(),
            ),
            Err(error) if target.admin.is_some() => return Err(error),
            Err(error) => Support::IdenticalRepeats(format!(
                "it is not known whether the topic deduplicates ({error}); give the admin API's address as `admin`"
            )),
        };
        let limit = topic_limit.map_or(broker_limit, |limit| limit.min(broker_limit));
        Ok(Self { support, max_record_bytes: limit.saturating_sub(METADATA_BYTES) })
    }
}
