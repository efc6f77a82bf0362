"""RabbitMQ, with its default guest login, and TLS on port 5671."""

from .common import Server, conda, logged

CONFIGURATION = """
    listeners.tcp.1 = 127.0.0.1:5672
    listeners.ssl.1 = 127.0.0.1:5671
    ssl_options.cacertfile = $(TLS)/ca.pem
    ssl_options.certfile = $(TLS)/server.pem
    ssl_options.keyfile = $(TLS)/server.key
    ssl_options.verify = verify_none
    distribution.listener.interface = 127.0.0.1
"""

SERVER = Server(
    name="rabbitmq",
    address="amqp://guest:guest@127.0.0.1:5672/%2f?queue=NAME",
    ports=(5672, 5671),
    install=conda("rabbitmq-server=4.2"),
    files={"rabbitmq.conf": CONFIGURATION},
    # Our own epmd, or Erlang leaves one running on every interface.
    start="""export HOME=$PWD ERL_EPMD_ADDRESS=127.0.0.1 RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_LOGS=- \
        RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf RABBITMQ_MNESIA_BASE=$PWD/data RABBITMQ_LOG_BASE=$PWD \
        RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins TLS=$PWD/tls
        epmd & exec rabbitmq-server""",
    ready=logged("Server startup complete"),
)
