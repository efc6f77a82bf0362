//! RabbitMQ for Sluiceway.
