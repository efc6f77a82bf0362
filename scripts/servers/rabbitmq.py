"""RabbitMQ, with its default guest login."""

from .common import Server, conda, logged

CONFIGURATION = """
    listeners.tcp.1 = 127.0.0.1:5672
    distribution.listener.interface = 127.0.0.1
"""

SERVER = Server(
    name="rabbitmq",
    address="amqp://guest:guest@127.0.0.1:5672/%2f?queue=NAME",
    ports=(5672,),
    install=conda("rabbitmq-server=4.2"),
    files={"rabbitmq.conf": CONFIGURATION},
    # Our own epmd, or Erlang leaves one running on every interface.
    start="""export HOME=$PWD ERL_EPMD_ADDRESS=127.0.0.1 RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_LOGS=- \
        RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf RABBITMQ_MNESIA_BASE=$PWD/data RABBITMQ_LOG_BASE=$PWD \
        RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins
        epmd & exec rabbitmq-server""",
    ready=logged("Server startup complete"),
)
