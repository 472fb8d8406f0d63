//! A real Gitea on loopback. It needs `gitea`, `git` and `sh` on `PATH`, where an unprivileged user can run them.

mod fixture;
mod process;
mod server;

pub use fixture::GiteaFixture;
pub use server::GiteaServer;
