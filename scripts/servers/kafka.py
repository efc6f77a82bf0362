"""Apache Kafka: one node that is both broker and controller."""

from .common import JAVA, Server, logged, maven

VERSION = "4.4.0"

PROPERTIES = """
    process.roles=broker,controller
    node.id=1
    controller.quorum.voters=1@127.0.0.1:9093
    controller.listener.names=CONTROLLER
    listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
    log.dirs=data
    num.partitions=4
    group.initial.rebalance.delay.ms=0
    # On one node, groups and transactions hang without these.
    offsets.topic.replication.factor=1
    offsets.topic.num.partitions=1
    transaction.state.log.replication.factor=1
    transaction.state.log.min.isr=1
    transaction.state.log.num.partitions=1
    share.coordinator.state.topic.replication.factor=1
    share.coordinator.state.topic.min.isr=1
"""

SERVER = Server(
    name="kafka",
    address="kafka://127.0.0.1:9092/TOPIC",
    ports=(9092,),
    install=maven(
        f"org.apache.kafka:kafka_2.13:{VERSION}",
        f"org.apache.kafka:kafka-tools:{VERSION}",
        # Kafka asks for the 1.7 logging API, which would ignore a 2.x binding.
        "org.slf4j:slf4j-api:2.0.17",
        "org.slf4j:slf4j-simple:2.0.17",
    ),
    files={"server.properties": PROPERTIES},
    init=f"{JAVA} kafka.tools.StorageTool format --cluster-id=sluicewaysluicewayslug -c server.properties",
    start=f"exec {JAVA} -Xmx1g kafka.Kafka server.properties",
    ready=logged("Kafka Server started"),
)
