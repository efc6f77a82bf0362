//! Times the sink and the source against bare loops on the same client, on the broker that `scripts/services` runs.
//!
//! `cargo run --release -p sluiceway-rabbitmq --example rabbitmq_throughput -- [MESSAGES]`

use std::time::Instant;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection};
use sluiceway_conformance::sink::Run;
use sluiceway_conformance::source::Reading;
use sluiceway_conformance::{Row, unique_name};
use sluiceway_connector::{Cause, Payload};
use sluiceway_formats::Json;
use sluiceway_rabbitmq::{Broker, RabbitSink, RabbitSource};

type Result<T = ()> = std::result::Result<T, Cause>;

const WINDOW: usize = 4096;
const PREFETCH: u16 = 8192;
const MESSAGES_PER_COMMIT: usize = 20_000;
const TRIES: usize = 3;

fn main() -> Result {
    let rows = Row::padded(0..std::env::args().nth(1).map_or(Ok(200_000), |count| count.parse())?, 100);
    let (broker, queue) = (Broker::new("127.0.0.1"), unique_name("throughput-"));
    let runtime = tokio::runtime::Runtime::new()?;
    let connection = runtime.block_on(Connection::connect("amqp://127.0.0.1", Default::default()))?;
    let channel = runtime.block_on(connection.create_channel())?;
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    runtime.block_on(channel.queue_declare(queue.as_str().into(), durable, Default::default()))?;

    // Each fills the queue or empties it, in turn.
    let ways: [&dyn Fn() -> Result; 4] = [
        &|| runtime.block_on(publish(&connection, &queue, &rows)),
        &|| runtime.block_on(consume(&connection, &queue, rows.len())),
        &|| {
            let mut run = Run::fresh(Box::new(RabbitSink::queue(broker.clone(), &queue, Json)));
            rows.chunks(MESSAGES_PER_COMMIT).for_each(|rows| _ = run.commit(rows));
            Ok(())
        },
        &|| {
            let mut reading = Reading::open(&RabbitSource::new(broker.clone(), &queue, Payload(Json)), None);
            reading.read_to(rows.len());
            reading.checkpoint();
            Ok(())
        },
    ];
    let mut best = [0.0_f64; 4];
    for _ in 0..TRIES {
        for (way, best) in ways.iter().zip(&mut best) {
            let start = Instant::now();
            way()?;
            *best = best.max(rows.len() as f64 / start.elapsed().as_secs_f64());
        }
    }
    for (name, bare, ours) in [("sink", best[0], best[2]), ("source", best[1], best[3])] {
        println!("{name:6} {ours:7.0} messages/s, bare loop {bare:7.0}: {:3.0}%", 100.0 * ours / bare);
    }
    runtime.block_on(channel.queue_delete(queue.as_str().into(), Default::default()))?;
    Ok(())
}

/// Persistent, mandatory and confirmed, as the sink's messages are.
async fn publish(connection: &Connection, queue: &str, rows: &[Row]) -> Result {
    let channel: &Channel = &connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
    let confirms = stream::iter(rows).map(async |row| {
        let properties = BasicProperties::default().with_delivery_mode(2).with_message_id(row.id.to_string().into());
        channel.basic_publish("".into(), queue.into(), mandatory, &row.to_json(), properties).try_flatten().await
    });
    confirms.buffered(WINDOW).try_for_each(async |_| Ok(())).await?;
    Ok(channel.close(200, "OK".into()).await?)
}

async fn consume(connection: &Connection, queue: &str, count: usize) -> Result {
    let channel = connection.create_channel().await?;
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let mut consumer = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
    for number in 1..=count {
        let delivery = consumer.try_next().await?.ok_or("the subscription ended")?;
        std::hint::black_box(Row::from_json(&delivery.data));
        if number % 1000 == 0 || number == count {
            delivery.ack(BasicAckOptions { multiple: true }).await?;
        }
    }
    Ok(channel.close(200, "OK".into()).await?)
}
