//! What only PostgreSQL has.

mod connection;
mod import;
mod shared;

use forgegate_testkit::postgres::PostgresServer;

fn server() -> &'static PostgresServer {
    PostgresServer::shared().unwrap()
}

/// The URL of an empty database.
pub(crate) fn new_database() -> String {
    server().create_database().unwrap()
}
