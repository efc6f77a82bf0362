"""Apache Pulsar, standalone: a broker and a bookie in one process."""

from .common import JAVA, Server, answers, maven

VERSION = "4.2.4"

# Transactions stay off: with them, a killed broker can hang on its own snapshot topic when it comes back.
CONFIGURATION = """
    clusterName=standalone
    bindAddress=127.0.0.1
    advertisedAddress=127.0.0.1
    brokerServicePort=6650
    webServicePort=8080
    brokerServicePortTls=6651
    webServicePortTls=8443
    tlsCertificateFilePath=tls/server.pem
    tlsKeyFilePath=tls/server.key
    # A client needs no token, but one that it does give is checked. The key is "sluiceway" four times.
    authenticationEnabled=true
    anonymousUserRole=anonymous
    authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken
    tokenSecretKey=data:;base64,c2x1aWNld2F5c2x1aWNld2F5c2x1aWNld2F5c2x1aWNld2F5
    managedLedgerDefaultEnsembleSize=1
    managedLedgerDefaultWriteQuorum=1
    managedLedgerDefaultAckQuorum=1
    loadManagerClassName=org.apache.pulsar.broker.loadbalance.NoopLoadManager
    # The bookie reads this file too.
    listeningInterface=lo
    allowLoopback=true
    allowEphemeralPorts=true
    journalSyncData=false
    diskUsageThreshold=0.999
    diskUsageWarnThreshold=0.99
"""

OPENS = " ".join(
    f"--add-opens {package}=ALL-UNNAMED"
    for package in """java.base/java.io java.base/java.lang java.base/java.nio java.base/java.util.zip java.base/sun.net
        java.base/jdk.internal.misc java.base/jdk.internal.platform java.management/sun.management
        jdk.management/com.sun.management.internal""".split()
)

SERVER = Server(
    name="pulsar",
    address="pulsar://127.0.0.1:6650/public/default/TOPIC  (TLS: 6651; admin: http://127.0.0.1:8080; deduplication is off)",
    ports=(6650, 6651, 8080, 8443),
    install=maven(
        f"org.apache.pulsar:pulsar-broker:{VERSION}",
        "org.apache.logging.log4j:log4j-core",
        "org.apache.logging.log4j:log4j-slf4j2-impl",
        versions_from=f"org.apache.pulsar:pulsar:{VERSION}",
    ),
    files={"standalone.conf": CONFIGURATION},
    start=f"""exec {JAVA} -Xmx1g -XX:MaxDirectMemorySize=1g {OPENS} -Dlog4j2.level=INFO \
        -Dio.netty.tryReflectionSetAccessible=true org.apache.pulsar.PulsarStandaloneStarter \
        --config standalone.conf --no-functions-worker --no-stream-storage \
        --metadata-dir data/metadata --bookkeeper-dir data/bookkeeper --bookkeeper-port 3181""",
    ready=answers("http://127.0.0.1:8080/admin/v2/namespaces/public/default"),
)
