//! What the dialect makes of requests and replies.

use forgegate_bitbucket::Bitbucket;
use forgegate_core::provider::{Access, DataClass, Plugin};
use forgegate_core::transport::Reply;
use forgegate_testkit::OddInputs;
use serde_json::json;

use crate::rig::{START, dialect, get};

#[test]
fn rate_limit_parsing() {
    let countdown =
        |left| format!("x-ratelimit-limit:60, 60;w=3600|x-ratelimit-remaining:{left}|x-ratelimit-reset:745");
    let cases = [
        ("no headers", 200, "x-b3-traceid:R1|x-request-count:447".into()),
        ("an access token", 200, "x-ratelimit-limit:2500|x-ratelimit-nearlimit:false".into()),
        ("near the limit", 200, "x-ratelimit-limit:2500|x-ratelimit-nearlimit:True".into()),
        ("a countdown", 200, countdown(55)),
        ("a countdown on another clock", 200, countdown(55) + "|date:Sun, 02 Aug 2026 00:47:35 GMT"),
        ("not modified", 304, String::new()),
        ("a bare 429", 429, "etag:\"1\"".into()),
        ("a 429 with a countdown", 429, countdown(0)),
        ("a 429 with Retry-After", 429, countdown(0) + "|retry-after:30"),
        ("a bad token", 401, countdown(59)),
        ("a timeout", 555, String::new()),
    ];
    let plan = dialect().classify(&get("/pullrequests/1")).unwrap();
    let lines = cases.map(|(name, status, headers)| {
        let headers = headers.split_terminator('|').map(|header| header.split_once(':').unwrap());
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let reply = Reply::new(status.try_into().unwrap(), headers, "{}".into());
        format!("{name}\n  {}", json!(dialect().interpret(&plan, &reply, START)))
    });
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_read_has_its_class_and_its_budget() {
    let cases = [
        ("", Access::Read(DataClass::Metadata), "api"),
        ("/pullrequests", Access::Read(DataClass::Item), "api"),
        ("/pullrequests/1", Access::Read(DataClass::Checks), "api"),
        ("/pullrequests/1/comments", Access::Read(DataClass::Comments), "api"),
        ("/pullrequests/1/diff", Access::Stream, "api"),
        ("/src/main/docs/", Access::Read(DataClass::Checks), "api"),
        ("/src/main/README.md", Access::Stream, "raw_files"),
        ("/hooks", Access::Read(DataClass::Item), "webhooks"),
    ];
    for (path, access, resource) in cases {
        let plan = dialect().classify(&get(path)).unwrap();
        assert_eq!((plan.access, plan.costs[0].resource.as_str()), (access, resource), "{path}");
    }
}

#[test]
fn a_base_url_may_end_in_the_apis_version() {
    let dialect = Bitbucket.dialect("https://api.bitbucket.test/2.0/".parse().unwrap());
    assert_eq!(dialect.resolve("/2.0/user").unwrap().as_str(), "https://api.bitbucket.test/2.0/user");
}

#[test]
fn no_request_or_reply_causes_a_panic() {
    OddInputs::builder()
        .paths(&[
            "/2.0/repositories/acme/app/pullrequests?page=2",
            "/2.0/repositories/acme/app/pullrequests/7/merge/task-status/1",
            "/2.0/repositories/acme/app/commit/0123456789abcdef/statuses/build",
            "/2.0/repositories/%7B1%7D/app/src/main/a.txt",
            "/2.0/workspaces/acme/hooks",
        ])
        .headers(&["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset", "x-ratelimit-nearlimit"])
        .header_values(&["60, 60;w=3600", "1;w=18446744073709551615", "true"])
        .reply_bodies(&[r#"{"type":"error","error":{"message":"no","detail":{"a":1}}}"#])
        .build()
        .exercise(&*dialect());
}
