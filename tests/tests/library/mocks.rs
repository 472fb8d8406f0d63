use forgegate::{Comment, Context, Fetched, MockScm, MockTracker, Result, ReviewDecision, Scm, Tracker};

/// An app's own code, which knows only the traits.
async fn announce_approval(scm: &dyn Scm, tracker: &dyn Tracker, number: u64) -> Result<bool> {
    let context = Context::new("announcer");
    let is_approved = scm.review_decision(&context, number).await?.value == ReviewDecision::Approved;
    if is_approved {
        tracker.comment(&context, "ENG-1", &format!("#{number} is approved")).await?;
    }
    Ok(is_approved)
}

#[tokio::test]
async fn an_app_tests_its_own_code_with_the_mocks() {
    let (mut scm, mut tracker) = (MockScm::new(), MockTracker::new());
    scm.expect_review_decision().times(2).returning(|_, number| {
        Ok(Fetched::fresh(if number == 7 { ReviewDecision::Approved } else { ReviewDecision::ReviewRequired }))
    });
    let comment = tracker.expect_comment().once().withf(|_, id, body| (id, body) == ("ENG-1", "#7 is approved"));
    comment.returning(|_, _, body| Ok(Comment::builder().id("1").body(body).build()));

    assert!(!announce_approval(&scm, &tracker, 6).await.unwrap());
    assert!(announce_approval(&scm, &tracker, 7).await.unwrap());
}
