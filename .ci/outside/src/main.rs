//! An app that depends on `forgegate`. It reads a simulated GitHub itself, and then with gh through each gateway
//! binary in its arguments. Each time, a second read must cost nothing.

use std::error::Error;
use std::{env, fs};

use forgegate::{Config, Context, Forgegate};
use forgegate_testkit::github::{GitHub, TOKEN};
use tokio::process::Command;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let github = GitHub::default().start();
    let server = github.serve().await?;
    let config = format!(
        "listen: 127.0.0.1:0
proxy: {{ max_age: 1m }}
upstreams: {{ github: {{ base_url: '{}', hosts: [api.github.com] }} }}
projects: {{ app: {{ repo: octo/app, scm: {{ plugin: github }} }} }}",
        server.url()
    );

    let gate = Forgegate::builder().config(&Config::parse(&config)?).token("github", TOKEN).build()?;
    let (scm, context) = (gate.project("app")?.scm()?, Context::new("outside"));
    let title = scm.open_pulls(&context).await?.value.items.remove(0).title;
    let cold = github.totals().calls;
    scm.open_pulls(&context).await?;
    assert_eq!(github.totals().calls, cold);
    println!("the library works");

    let home = env::current_dir()?;
    fs::write("config.yaml", config)?;
    for binary in env::args().skip(1) {
        let forgegate = async |line: &str| {
            let mut command = Command::new(&binary);
            command.args(["--config", "config.yaml"]).args(line.split(' '));
            command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env("HOME", &home);
            command.envs([("GH_TOKEN", TOKEN), ("GH_NO_UPDATE_NOTIFIER", "1"), ("GH_TELEMETRY", "false")]);
            let before = github.totals().calls;
            command.output().await.map(|output| (output, github.totals().calls - before))
        };
        let list = "run -- gh pr list --repo octo/app";
        let ((first, cold), (second, warm)) = (forgegate(list).await?, forgegate(list).await?);
        assert!(forgegate("stop").await?.0.status.success());
        assert!(String::from_utf8_lossy(&first.stdout).contains(&title), "{first:?}");
        assert_eq!((second, cold > 0, warm), (first, true, 0));
        println!("{binary} works");
    }
    Ok(())
}
