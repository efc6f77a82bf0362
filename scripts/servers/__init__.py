"""One module per server, each describing it in a `SERVER`."""

from . import kafka, mysql, postgres, pulsar, rabbitmq, registry, s3

SERVERS = {module.SERVER.name: module.SERVER for module in (kafka, registry, pulsar, rabbitmq, mysql, postgres, s3)}
