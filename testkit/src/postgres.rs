//! A real PostgreSQL on loopback, for the tests of clusters.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

/// Waits until its input closes, which it does however this process ends.
const WATCHDOG: &str = r#"read -r _; "$0" stop --mode immediate --pgdata data; cd / && rm -rf "$1""#;

/// A running PostgreSQL in a temporary folder, whose user `postgres` needs no password. It is stopped and its folder
/// removed when it is dropped or this process ends, even by a signal. Its methods block.
///
/// Its programs are those of `pg_config --bindir`, or else on `PATH`. Root runs them as the user `postgres`.
#[derive(Debug)]
pub struct PostgresServer {
    installation: Installation,
    port: u16,
    databases: AtomicU32,
    watchdog: Child,
}

#[derive(Debug)]
struct Installation {
    programs: PathBuf,
    folder: TempDir,
    /// The user and the group to run as, if not our own.
    owner: Option<(u32, u32)>,
}

impl PostgresServer {
    /// Starts one on a free port.
    pub fn start() -> io::Result<Self> {
        let installation = Installation::new()?;
        output(
            installation
                .program("initdb")
                .args("-D data -U postgres -A trust -E UTF8 --no-locale --no-sync".split(' ')),
        )?;
        let mut watchdog = installation.command("sh".into());
        watchdog.args(["-c", WATCHDOG]).arg(installation.programs.join("pg_ctl")).arg(installation.folder.path());
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let server = Self { installation, port, databases: AtomicU32::new(0), watchdog };
        // Only a crash of the machine would need fsync.
        let settings =
            "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nmax_connections = 400\nfsync = off";
        server.write("postgresql.conf", &format!("port = {port}\n{settings}\n"))?;
        server.resume()?;
        Ok(server)
    }

    /// The one that this process's tests share. They must not stop it.
    pub fn shared() -> io::Result<&'static Self> {
        static RUNNING: OnceLock<io::Result<PostgresServer>> = OnceLock::new();
        RUNNING.get_or_init(Self::start).as_ref().map_err(|error| io::Error::other(error.to_string()))
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Creates an empty database, and gives its URL.
    pub fn create_database(&self) -> io::Result<String> {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let root = format!("postgres://postgres@127.0.0.1:{}", self.port);
        self.query(&format!("{root}/postgres"), &format!("CREATE DATABASE {name}"))?;
        Ok(format!("{root}/{name}"))
    }

    /// Runs `sql` in the database at `url`, and gives its rows, one to a line.
    pub fn query(&self, url: &str, sql: &str) -> io::Result<String> {
        output(self.installation.program("psql").args(["-XAtq", "--dbname", url, "--command", sql]))
    }

    /// Replaces the file `name` in its data directory, such as `pg_hba.conf`. It is read at the next start.
    pub fn write(&self, name: &str, content: &str) -> io::Result<()> {
        let path = self.installation.folder.path().join("data").join(name);
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&path)?
            .write_all(content.as_bytes())?;
        self.installation.owner.map_or(Ok(()), |(user, group)| chown(path, Some(user), Some(group)))
    }

    /// Ends it as a crash would.
    pub fn crash(&self) -> io::Result<()> {
        output(self.installation.program("pg_ctl").args("stop --mode immediate --pgdata data".split(' '))).map(drop)
    }

    /// Starts it after a crash, on the same port.
    pub fn resume(&self) -> io::Result<()> {
        let log = || fs::read_to_string(self.installation.folder.path().join("log")).unwrap_or_default();
        let started = output(self.installation.program("pg_ctl").args("start --pgdata data --log log".split(' ')));
        started.map(drop).map_err(|error| io::Error::other(format!("{error}\n{}", log())))
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.watchdog.wait();
    }
}

impl Installation {
    fn new() -> io::Result<Self> {
        let programs = output(Command::new("pg_config").arg("--bindir")).unwrap_or_default().into();
        // Another user may be unable to enter $TMPDIR.
        let (folder, mut owner) = (tempfile::tempdir_in("/tmp")?, None);
        if folder.path().metadata()?.uid() == 0 {
            let id = |which| output(Command::new("id").args([which, "postgres"]))?.parse().map_err(io::Error::other);
            let (user, group): (u32, u32) = (id("-u")?, id("-g")?);
            chown(&folder, Some(user), Some(group))?;
            owner = Some((user, group));
        }
        Ok(Self { programs, folder, owner })
    }

    fn program(&self, name: &str) -> Command {
        self.command(self.programs.join(name))
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }
}

fn output(command: &mut Command) -> io::Result<String> {
    let ran = command.output().map_err(|error| io::Error::other(format!("cannot run {command:?}: {error}")))?;
    if !ran.status.success() {
        return Err(io::Error::other(format!("{command:?} failed: {}", String::from_utf8_lossy(&ran.stderr))));
    }
    Ok(String::from_utf8_lossy(&ran.stdout).trim().to_owned())
}
