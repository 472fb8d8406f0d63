//! A set of requests, and wrk sending them.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use forgegate_testkit::github::TOKEN;
use futures_util::{StreamExt, stream};
use url::Url;

/// Takes a file of requests, each ended by a NUL, and sends them in turn.
const SCRIPT: &str = r#"
local requests, next = {}, 0
function init(args) for one in io.open(args[1]):read("*a"):gmatch("%Z+") do requests[#requests + 1] = one end end
function request() next = next % #requests + 1 return requests[next] end
function done(all, latency)
  local errors = all.errors.status + all.errors.connect + all.errors.read + all.errors.write + all.errors.timeout
  print(string.format("%d %d %d", errors, all.requests * 1e6 / all.duration, latency:percentile(99)))
end
"#;

pub(crate) struct Load {
    /// Paths, and the bodies of those that are posts.
    requests: Vec<(String, Option<String>)>,
    actors: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) per_second: u64,
    pub(crate) p99: Duration,
}

pub(crate) fn client() -> reqwest::Client {
    let headers = [("authorization", format!("Bearer {TOKEN}")), ("accept", "application/json".to_owned())];
    let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    reqwest::Client::builder().no_proxy().user_agent("load").default_headers(headers).build().unwrap()
}

impl Load {
    pub(crate) fn gets(count: u64, path: impl Fn(u64) -> String) -> Self {
        Self { requests: (0..count).map(|index| (path(index), None)).collect(), actors: 1 }
    }

    pub(crate) fn posts(path: &str, count: u64, body: impl Fn(u64) -> String) -> Self {
        Self { requests: (0..count).map(|index| (path.to_owned(), Some(body(index)))).collect(), actors: 1 }
    }

    pub(crate) fn by_actors(self, actors: usize) -> Self {
        Self { actors, ..self }
    }

    pub(crate) async fn warm(&self, root: &str) {
        let client = client();
        let send = async |(path, body): &(String, Option<String>)| {
            let request = match body {
                Some(body) => {
                    client.post(format!("{root}{path}")).header("content-type", "application/json").body(body.clone())
                }
                None => client.get(format!("{root}{path}")),
            };
            request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        };
        stream::iter(&self.requests).for_each_concurrent(8, send).await;
    }

    /// Three seconds from one thread, over 64 connections.
    pub(crate) fn run(&self, root: &str, directory: &Path) -> Round {
        let root: Url = root.parse().unwrap();
        let text = |(index, (path, body)): (usize, &(String, Option<String>))| {
            let (method, rest) = body.as_ref().map_or(("GET", "\r\n".to_owned()), |body| {
                ("POST", format!("Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
            });
            format!(
                "{method} {}{path} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {TOKEN}\r\nAccept: application/json\r\n\
                 User-Agent: agent-{}\r\nCache-Control: max-age=3600\r\n{rest}\0",
                root.path(),
                root.authority(),
                index % self.actors,
            )
        };
        fs::write(directory.join("requests"), self.requests.iter().enumerate().map(text).collect::<String>()).unwrap();
        fs::write(directory.join("load.lua"), SCRIPT).unwrap();
        let arguments = ["-t1", "-c64", "-d3s", "-sload.lua", root.as_str(), "--", "requests"];
        let report = Command::new("wrk").args(arguments).current_dir(directory).output().unwrap().stdout;
        let report = String::from_utf8(report).unwrap();
        let figures: Vec<u64> = report.lines().last().unwrap().split(' ').map(|word| word.parse().unwrap()).collect();
        assert_eq!(figures[0], 0, "some requests failed: {report}");
        Round { per_second: figures[1], p99: Duration::from_micros(figures[2]) }
    }
}
