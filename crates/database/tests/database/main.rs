//! The table sink and the lookup against real servers. Each check runs on both.

mod fixture;

mod columns;
mod faults;
mod keys;
mod lookup;
mod setup;

/// Makes a test for each server of each named `fn(Server)`.
macro_rules! on_both {
    ($($check:ident)*) => {$(
        mod $check {
            #[test]
            #[ignore = "needs mysql"]
            fn mysql() {
                super::$check(crate::fixture::Server::MySql);
            }

            #[test]
            #[ignore = "needs postgres"]
            fn postgres() {
                super::$check(crate::fixture::Server::Postgres);
            }
        }
    )*};
}
pub(crate) use on_both;

mod mysql_conformance {
    use crate::fixture::{Server, Table};
    sluiceway_conformance::sink_tests!(Table::of_rows(Server::MySql), #[ignore = "needs mysql"]);
}

mod postgres_conformance {
    use crate::fixture::{Server, Table};
    sluiceway_conformance::sink_tests!(Table::of_rows(Server::Postgres), #[ignore = "needs postgres"]);
}
