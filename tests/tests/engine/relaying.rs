use forgegate_core::Context;
use forgegate_core::transport::{Reply, Request, StatusCode};
use forgegate_tests::gh;

use crate::rig::*;

async fn relay(rig: &Rig, request: Request, link_base: &str) -> Reply {
    rig.engine.relay(&Context::default(), request, link_base).await.unwrap().collect(1 << 24).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn links_lead_back_to_each_callers_origin_and_users_text_stays() {
    let (rig, text) = (Rig::new(), "https://api.github.com/repos/octo/app");
    rig.retitle(600, text);
    for origin in ["http://127.0.0.1:1/github", "http://localhost:1/github", "https://api.github.com"] {
        let reply = relay(&rig, gh::get("/repos/octo/app/pulls?per_page=1"), origin).await;
        assert!(reply.header("link").unwrap().starts_with(&format!("<{origin}/")));
        assert_eq!(body(&reply)[0]["url"], format!("{origin}/repos/octo/app/pulls/600"));
        assert_eq!(body(&reply)[0]["title"], text);
    }
    assert_eq!(rig.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_a_caller_that_holds_the_answer_gets_a_304() {
    let rig = Rig::new();
    let holding = |etag: &str| {
        let mut request = pull(1);
        request.headers.insert("if-none-match", etag.parse().unwrap());
        request
    };
    let first = rig.ask(holding("\"other\"")).await;
    let second = rig.ask(holding(first.header("etag").unwrap())).await;
    assert_eq!((first.status, second.status, second.body.len()), (StatusCode::OK, StatusCode::NOT_MODIFIED, 0));
    assert_eq!((rig.ask(pull(1)).await.status, rig.calls()), (StatusCode::OK, 1));
}
