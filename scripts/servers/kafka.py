"""Apache Kafka: one node that is both broker and controller.

    9092  plain, with no login
    9094  a login by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, as sluiceway with the password sluiceway-secret
    9095  TLS
    9096  TLS and that login
    9097  plain, for a proxy

A client follows the address that the broker advertises, and so would go round a proxy after its first request. Port
9097 therefore advertises 127.0.0.1:9098: run a proxy from 9098 to 9097, and give clients kafka://127.0.0.1:9098/TOPIC.
"""

from .common import JAVA, Server, logged, maven

VERSION = "4.4.0"
USER, PASSWORD = "sluiceway", "sluiceway-secret"

LISTENERS = "PLAINTEXT://127.0.0.1:9092,SASL_PLAINTEXT://127.0.0.1:9094,SSL://127.0.0.1:9095,SASL_SSL://127.0.0.1:9096"
PLAIN = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
LOGINS = "\n".join(
    f"listener.name.{listener}.{mechanism}.sasl.jaas.config={module}"
    for listener in ("sasl_plaintext", "sasl_ssl")
    for mechanism, module in (("plain", PLAIN), ("scram-sha-256", SCRAM), ("scram-sha-512", SCRAM))
)
PROTOCOLS = ",".join(f"{name}:{name}" for name in ("PLAINTEXT", "SASL_PLAINTEXT", "SSL", "SASL_SSL"))
SCRAM_USERS = " ".join(f"--add-scram 'SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]'" for bits in (256, 512))

PROPERTIES = f"""
    process.roles=broker,controller
    node.id=1
    controller.quorum.voters=1@127.0.0.1:9093
    controller.listener.names=CONTROLLER
    listeners={LISTENERS},PROXIED://127.0.0.1:9097,CONTROLLER://127.0.0.1:9093
    advertised.listeners={LISTENERS},PROXIED://127.0.0.1:9098
    listener.security.protocol.map={PROTOCOLS},PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT
    ssl.keystore.type=PEM
    ssl.keystore.location=tls/server-and-key.pem
    sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
    {LOGINS}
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
    ports=(9092, 9093, 9094, 9095, 9096, 9097),
    install=maven(
        f"org.apache.kafka:kafka_2.13:{VERSION}",
        f"org.apache.kafka:kafka-tools:{VERSION}",
        # Kafka asks for the 1.7 logging API, which would ignore a 2.x binding.
        "org.slf4j:slf4j-api:2.0.17",
        "org.slf4j:slf4j-simple:2.0.17",
    ),
    files={"server.properties": PROPERTIES},
    init=f"{JAVA} kafka.tools.StorageTool format --cluster-id=sluicewaysluicewayslug -c server.properties {SCRAM_USERS}",
    start=f"exec {JAVA} -Xmx1g kafka.Kafka server.properties",
    ready=logged("Kafka Server started"),
)
