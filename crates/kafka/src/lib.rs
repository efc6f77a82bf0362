//! Kafka for Sluiceway.
