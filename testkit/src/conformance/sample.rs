use forgegate_core::CheckStatus::{Failed, Passed, Pending};
use forgegate_core::{Result, ReviewDecision};

use super::{Capability, CheckSeed, Fixture, IssueSeed, LABELS, PullSeed, ThreadSeed};

/// Fills a fixture with a few pull requests and issues in different states, for an example or a demo to show.
pub async fn seed_sample(fixture: &dyn Fixture) -> Result<()> {
    if fixture.capabilities().contains(&Capability::Scm) {
        let checks = |test| vec![CheckSeed::new("build", Passed), CheckSeed::new("test", test)];
        let ready = PullSeed::builder("retry-uploads").title("Retry failed uploads").checks(checks(Passed));
        let failing = PullSeed::builder("new-parser").title("Replace the config parser").checks(checks(Failed));
        let failing = failing.threads(vec![ThreadSeed::new("This drops the line number.", 3, false)]);
        let draft = PullSeed::builder("dark-mode").title("Add dark mode").checks(checks(Pending));
        fixture.add_pull(&ready.review(ReviewDecision::Approved).build()).await?;
        fixture.add_pull(&failing.review(ReviewDecision::ChangesRequested).build()).await?;
        fixture.add_pull(&draft.is_draft(true).build()).await?;
    }
    if fixture.capabilities().contains(&Capability::Tracker) {
        let bug = IssueSeed::builder("Uploads fail on slow networks").labels(vec![LABELS[0].into()]);
        fixture.add_issue(&bug.is_assigned(true).build()).await?;
        fixture.add_issue(&IssueSeed::builder("Document the config file").build()).await?;
    }
    Ok(())
}
