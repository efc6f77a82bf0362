"""MySQL, with one database and a user who owns it. TLS is offered on the same port."""

from .common import Server, conda, logged

INIT = """
    CREATE DATABASE IF NOT EXISTS sluiceway;
    CREATE USER IF NOT EXISTS sluiceway IDENTIFIED BY 'sluiceway';
    GRANT ALL ON sluiceway.* TO sluiceway;
"""

MYSQLD = 'mysqld --no-defaults --user="$(id -un)" --datadir="$PWD/data"'

# The zone is far from UTC and the SQL mode is lax, so that a client which relies on either is found out.
OPTIONS = """--socket="$PWD/socket" --bind-address=127.0.0.1 --mysqlx=OFF --init-file="$PWD/init.sql" \
    --ssl-ca="$PWD/tls/ca.pem" --ssl-cert="$PWD/tls/server.pem" --ssl-key="$PWD/tls/server.key" \
    --default-time-zone=+08:00 --sql-mode="""

SERVER = Server(
    name="mysql",
    address="mysql://sluiceway:sluiceway@127.0.0.1:3306/sluiceway?table=NAME",
    ports=(3306,),
    install=conda("mysql-server=9.6"),
    files={"init.sql": INIT},
    init=f"{MYSQLD} --initialize",
    start=f"exec {MYSQLD} {OPTIONS}",
    ready=logged("ready for connections"),
)
