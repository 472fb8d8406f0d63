use forgegate::Clock;
use forgegate::transport::Url;
use forgegate_testkit::bitbucket::BitbucketService;
use forgegate_testkit::conformance::{Capability, Fixture, seed_sample};
use forgegate_testkit::github::GitHub;
use forgegate_testkit::gitlab::GitLabService;
use forgegate_testkit::jira::JiraService;
use forgegate_testkit::linear::LinearService;
use forgegate_testkit::{Service, Simulator};

use crate::output_of;

const REPORT: &str = env!("CARGO_BIN_EXE_report");

/// Runs the example on a config whose one project is on `plugin` at `url`, and checks that it prints the sample.
async fn prints_the_sample(plugin: &str, url: &Url, fixture: &dyn Fixture) {
    seed_sample(fixture).await.unwrap();
    let (site, has) = (fixture.site(), |capability| fixture.capabilities().contains(&capability));
    let mut yaml = format!("upstreams:\n  forge: {{ plugin: {plugin}, base_url: '{url}', token_env: TOKEN }}\n");
    yaml += "projects:\n  app:\n";
    let mut expected = Vec::new();
    if has(Capability::Scm) {
        yaml += &format!("    repo: {}\n    scm: {{ plugin: forge }}\n", site.repo);
        expected.push(if has(Capability::Mergeability) {
            "Retry failed uploads: CI Passing, review Approved, merge Mergeable"
        } else {
            "Retry failed uploads: CI Passing, review Approved, merge Unknown"
        });
        expected.push("Replace the config parser: CI Failing, review ChangesRequested");
        expected.push("Add dark mode: CI Pending");
    }
    if has(Capability::Tracker) {
        yaml += &format!("    tracker: {{ plugin: forge, project: {} }}\n", site.project);
        expected.extend(["Uploads fail on slow networks: Open", "Document the config file: Open"]);
    }
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, yaml).unwrap();

    let output = output_of(REPORT, &[config.path().to_str().unwrap()], &[("TOKEN", &site.token)]).await;
    assert!(expected.iter().all(|line| output.contains(line)), "{plugin}:\n{output}");
    assert_eq!(output.lines().filter(|line| line.starts_with("  ")).count(), expected.len(), "{plugin}:\n{output}");
}

async fn prints_the_sample_of<S: Service>(plugin: &str, simulator: Simulator<S>)
where
    Simulator<S>: Fixture,
{
    let server = simulator.serve().await.unwrap();
    prints_the_sample(plugin, server.url(), &simulator).await;
}

#[tokio::test]
async fn only_the_config_changes_between_providers() {
    prints_the_sample_of("github", GitHub::fixture()).await;
    prints_the_sample_of("gitlab", GitLabService::simulator(Clock::system())).await;
    prints_the_sample_of("bitbucket", BitbucketService::simulator(Clock::system())).await;
    prints_the_sample_of("jira", JiraService::simulator(Clock::system())).await;
    prints_the_sample_of("linear", LinearService::simulator(Clock::system())).await;
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs gitea on PATH"]
async fn the_same_example_reads_a_real_gitea() {
    let gitea = forgegate_testkit::gitea::GiteaFixture::start().await.unwrap();
    prints_the_sample("gitea", &gitea.site().base_url, &gitea).await;
}

#[tokio::test]
async fn with_no_config_it_reads_the_simulators() {
    let output = output_of(REPORT, &[], &[]).await;
    assert_eq!(output.matches("Retry failed uploads: CI Passing").count(), 3, "{output}");
    assert_eq!(output.matches("Document the config file").count(), 4, "{output}");
}
