# The servers that the connectors talk to, at the addresses that scripts/services uses. See docs/services.md.
name: sluiceway

services:
  kafka:
    # Its defaults are one node, advertised as localhost:9092, with transactions that work on one node.
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]

  pulsar:
    image: apachepulsar/pulsar:4.2.4
    command: bin/pulsar standalone --advertised-address 127.0.0.1 --no-functions-worker --no-stream-storage
    ports: ["127.0.0.1:6650:6650", "127.0.0.1:8080:8080"]

  rabbitmq:
    image: rabbitmq:4.2
    ports: ["127.0.0.1:5672:5672"]

  mysql:
    image: mysql:9.6
    environment:
      MYSQL_DATABASE: sluiceway
      MYSQL_USER: sluiceway
      MYSQL_PASSWORD: sluiceway
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    ports: ["127.0.0.1:3306:3306"]

  postgres:
    image: postgres:18
    environment:
      POSTGRES_DB: postgres
      POSTGRES_USER: sluiceway
      POSTGRES_PASSWORD: sluiceway
    ports: ["127.0.0.1:5432:5432"]

  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -s3 -master.telemetry=false -volume.max=0 -master.volumeSizeLimitMB=256
    environment:
      AWS_ACCESS_KEY_ID: sluiceway
      AWS_SECRET_ACCESS_KEY: sluiceway
    ports: ["127.0.0.1:8333:8333"]
