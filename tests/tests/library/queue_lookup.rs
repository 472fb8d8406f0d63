//! Writes whose reply is lost, on providers that can say whether they landed.

use forgegate::queue::{ClientWrite, Queue, QueuedWrite, Relayed, WriteState};
use forgegate::transport::{Method, Request};
use forgegate::{Clock, Context, Forgegate, NewIssue, ProjectConfig, UpstreamConfig};
use forgegate_testkit::conformance::{Fixture, IssueSeed, PullSeed};
use forgegate_testkit::github::GitHub;
use forgegate_testkit::gitlab::{GitLabService, PROJECT_ID};
use forgegate_testkit::linear::LinearService;
use forgegate_testkit::{Answer, Call, Service, Simulator};
use serde_json::{Value, json};
use tempfile::TempDir;

fn clock() -> Clock {
    Clock::simulated("2026-03-01T12:00:00Z".parse().unwrap())
}

async fn open(plugin: &str, fixture: &impl Fixture) -> (Forgegate, Queue, TempDir) {
    let (site, state) = (fixture.site(), tempfile::tempdir().unwrap());
    let builder = Forgegate::builder().upstream("forge", UpstreamConfig::new(plugin).base_url(site.base_url.as_str()));
    let builder = builder.project("app", ProjectConfig::new().tracker("forge", site.project));
    let gate = builder.transport("forge", site.transport).token("forge", site.token).clock(site.clock).build().unwrap();
    (gate.clone(), Queue::open(&gate, &state).await.unwrap(), state)
}

fn is_write(call: &Call) -> bool {
    call.method == Method::PUT || call.body_contains("mutation")
}

/// Relays a client's write, whose first try meets a 502 and whose second takes effect and loses its reply.
async fn relay_through_faults<S: Service>(
    plugin: &str,
    forge: &Simulator<S>,
    (method, path, body): (Method, &str, Value),
) -> QueuedWrite
where
    Simulator<S>: Fixture,
{
    let (gate, queue, _state) = open(plugin, forge).await;
    let upstream = gate.upstream("forge").unwrap();
    let mut request = Request::json(method, upstream.dialect().resolve(path).unwrap(), &body);
    upstream.dialect().authorize(&upstream.token_source().token().await.unwrap(), &mut request.headers).unwrap();
    forge.replace(1, |call| is_write(call).then(|| Answer::empty(502)));
    forge.drop_replies(1, is_write);
    let write = ClientWrite::new(request, "http://gateway.test");
    let Relayed::Queued(row) = queue.relay(upstream, &Context::default(), write).await.unwrap() else {
        panic!("there is no reply to pass on")
    };
    queue.receipt::<Value>(&row.id).await.unwrap();
    assert_eq!(forge.received().iter().filter(|call| is_write(call)).count(), 2, "{path}");
    queue.get(&row.id).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_clients_merge_is_sent_again_only_while_it_has_not_landed() {
    let seed = PullSeed::builder("topic").build();
    let github = GitHub::fixture();
    let pull = github.add_pull(&seed).await.unwrap();
    let path = format!("/repos/{}/pulls/{}/merge", github.site().repo, pull.number);
    let row = relay_through_faults("github", &github, (Method::PUT, &path, json!({ "sha": pull.head_sha }))).await;
    assert_eq!((row.state, row.target), (WriteState::Completed, format!("{}#{}", github.site().repo, pull.number)));

    let github = GitHub::fixture();
    let pull = github.add_pull(&seed).await.unwrap();
    let id = github.state().world.item(&github.site().repo, pull.number).map(|item| item.node_id());
    let query = "mutation($input: MergePullRequestInput!) { mergePullRequest(input: $input) { clientMutationId } }";
    let body =
        json!({ "query": query, "variables": { "input": { "pullRequestId": id, "expectedHeadOid": pull.head_sha } } });
    relay_through_faults("github", &github, (Method::POST, "/graphql", body)).await;

    let gitlab = GitLabService::simulator(clock());
    let pull = gitlab.add_pull(&seed).await.unwrap();
    let path = format!("/api/v4/projects/{PROJECT_ID}/merge_requests/{}/merge", pull.number);
    relay_through_faults("gitlab", &gitlab, (Method::PUT, &path, json!({ "sha": pull.head_sha }))).await;
}

#[tokio::test(start_paused = true)]
async fn a_clients_comment_with_its_own_id_is_looked_up_on_linear() {
    let linear = LinearService::simulator(clock());
    let issue = linear.add_issue(&IssueSeed::builder("Seed").build()).await.unwrap();
    let input = json!({ "id": "7f1b0d0e-52a4-4c5e-9d53-0c7c4f1a2b3c", "issueId": issue, "body": "text" });
    let query = "mutation($input: CommentCreateInput!) { commentCreate(input: $input) { success } }";
    let body = json!({ "query": query, "variables": { "input": input } });
    assert_eq!(relay_through_faults("linear", &linear, (Method::POST, "/graphql", body)).await.target, "eng#1");
}

#[tokio::test(start_paused = true)]
async fn a_create_on_linear_whose_reply_is_lost_completes_with_the_one_issue() {
    let linear = LinearService::simulator(clock());
    let (gate, queue, _state) = open("linear", &linear).await;
    linear.drop_replies(1, is_write);
    let (context, new) = (Context::default(), NewIssue::builder().title("Once").build());
    let issue = queue.project("app").unwrap().create_issue(&context, &new).await.unwrap().await.unwrap();
    let all = gate.project("app").unwrap().tracker().unwrap().issues(&context, &Default::default()).await.unwrap();
    assert_eq!(all.value.items, [issue]);
}
