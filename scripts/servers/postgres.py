"""PostgreSQL, with SCRAM logins."""

import signal

from .common import Server, conda, logged

SERVER = Server(
    name="postgres",
    address="postgres://sluiceway:sluiceway@127.0.0.1:5432/postgres?table=NAME",
    ports=(5432,),
    install=conda("postgresql=18"),
    files={"password": "sluiceway"},
    init="initdb -D data -U sluiceway --pwfile=password --auth=scram-sha-256 -E UTF8 --locale=C",
    start="exec postgres -D data -c listen_addresses=127.0.0.1 -c unix_socket_directories=",
    ready=logged("ready to accept connections"),
    stop_signal=signal.SIGINT,  # on SIGTERM it waits for its clients
    refuses_root=True,
)
