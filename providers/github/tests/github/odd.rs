use forgegate_core::provider::Plugin;
use forgegate_github::GitHub;
use forgegate_testkit::OddInputs;

#[rustfmt::skip]
const PATHS: &[&str] = &[
    "/graphql", "/graphql", "/api/graphql", "/rate_limit", "/search/issues?q=a&per_page=1", "/repos/octo/app/pulls/7",
    "/repositories/5/issues/comments/9", "/api/v3/repos/octo/app/check-runs", "/repos/octo/app/statuses/0123456789abcdef",
    "/api/uploads/repos/octo/app/releases/1/assets?name=a", "/repos/octo/app/contents/a/b",
];

#[rustfmt::skip]
const REQUESTS: &[&str] = &[
    r#"{"query":"query PullRequestByNumber($n: Int!) { repository(owner: \"o\", name: \"r\") { id pullRequest(number: $n) { id number headRefOid mergeable url comments(first: 100) { nodes { id } } } } }","variables":{"n":7}}"#,
    r#"{"query":"query($ids: [ID!]!) { nodes(ids: $ids) { ...P } } fragment P on PullRequest { id url }","variables":{"ids":["a"]}}"#,
    r#"{"query":"mutation($i: AddCommentInput!) { addComment(input: $i) { subject { id } } }","variables":{"i":{"subjectId":"a"}}}"#,
    r#"{"head_sha":"0123456789abcdef"}"#,
];

#[rustfmt::skip]
const REPLIES: &[&str] = &[
    r#"{"data":{"repository":{"id":"R","pullRequest":{"id":"P","number":7,"headRefOid":"0123456789abcdef","mergeable":"UNKNOWN","url":"https://github.com/o/r/pull/7","comments":{"nodes":[{"id":"C"}]}}}}}"#,
    r#"{"data":null,"errors":[{"type":"RATE_LIMITED","message":"API rate limit exceeded","path":["a",1]}]}"#,
    r#"{"message":"You have exceeded a secondary rate limit","errors":[{"field":"title","code":"missing"}]}"#,
    r#"{"resources":{"core":{"limit":5000,"remaining":1,"reset":1700000000}}}"#,
    r#"[{"id":1,"node_id":"P","url":"https://api.github.com/repos/o/r/pulls/7","head":{"sha":"0123456789abcdef"},"base":{"repo":{"id":5,"full_name":"o/r"}}}]"#,
];

#[test]
fn no_url_header_or_body_causes_a_panic() {
    let headers = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset", "x-ratelimit-resource"];
    for (seed, base_url) in (0..).zip(["https://api.github.com", "https://git.test/api/v3/"]) {
        OddInputs::builder()
            .paths(PATHS)
            .headers(&headers)
            .header_values(&["graphql", r#"<https://api.github.com/repositories/5/pulls?page=2>; rel="next""#])
            .request_bodies(REQUESTS)
            .reply_bodies(REPLIES)
            .seed(seed)
            .build()
            .exercise(&*GitHub.dialect(base_url.parse().unwrap()));
    }
}
