"""PostgreSQL, with SCRAM logins. TLS is offered on the same port."""

import signal

from .common import Server, conda, logged

# The zone is far from UTC, so that a client which relies on it is found out.
OPTIONS = """-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c timezone=Asia/Shanghai \
    -c ssl=on -c ssl_cert_file="$PWD/tls/server.pem" -c ssl_key_file="$PWD/tls/server.key" """

SERVER = Server(
    name="postgres",
    address="postgres://sluiceway:sluiceway@127.0.0.1:5432/postgres?table=NAME",
    ports=(5432,),
    install=conda("postgresql=18"),
    files={"password": "sluiceway"},
    init="initdb -D data -U sluiceway --pwfile=password --auth=scram-sha-256 -E UTF8 --locale=C",
    start=f"exec postgres -D data {OPTIONS}",
    ready=logged("ready to accept connections"),
    stop_signal=signal.SIGINT,  # on SIGTERM it waits for its clients
    refuses_root=True,
)
