//! Every provider's verifying and parsing of a delivery: the headers, and the body.

#![no_main]

use forgegate::Token;
use forgegate::provider::Webhook;
use forgegate_fuzz::{DIALECTS, NOW, header_map, parts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [head, body] = parts(input);
    let headers = header_map(head);
    let webhook = Webhook::new(&headers, body);
    // No header can hold the first secret. The second is of the form that selects GitLab's signatures.
    for (dialect, secret) in DIALECTS.iter().flat_map(|it| [(it, "a\0b"), (it, "whsec_c2VjcmV0")]) {
        assert!(dialect.verify_webhook(webhook, &Token::new(secret), NOW).is_err(), "a forged delivery passed");
    }
    for delivery in DIALECTS.iter().flat_map(|dialect| dialect.parse_webhook(webhook)) {
        serde_json::to_vec(&delivery.events).unwrap();
    }
});
