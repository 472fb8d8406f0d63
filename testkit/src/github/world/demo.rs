//! The world that a simulated GitHub starts with.

use chrono::TimeDelta;
use forgegate_core::Clock;

use super::Outcome::{Failure, Running, Success};
use super::ReviewState::{Approved, ChangesRequested};
use super::{Asset, Check, Item, Mergeable, Outcome, Pull, Release, Repo, State, Thread, World};

const AUTHORS: [&str; 4] = ["mona", "hubot", "ada", "linus"];

impl World {
    /// A small project, `octo/app`, and the repository `octo/secret`, which only `mona` can see.
    ///
    /// | In `octo/app` | What it is |
    /// |---|---|
    /// | 1 | a pull request on `retry-uploads`: passing, approved and ready to merge |
    /// | 2 | one whose `test` check fails, with changes requested, two open threads and a resolved one |
    /// | 3, 4, 5 | one with running checks; a draft; one with conflicts |
    /// | 6, 7, 8 | one from a fork that awaits review; one of unknown mergeability; a merged one |
    /// | 9 to 13, 14 | open issues; a closed one |
    /// | `v1.0.0` | a release with the asset `app.txt` |
    ///
    /// `octo/secret` has pull request 1 and issue 2.
    pub fn demo(clock: Clock) -> Self {
        let mut world = Self::new(clock);
        let app = world.add_repo("octo/app");
        app.head.checks = checks(Success);
        let asset = Asset { name: "app.txt".into(), content: "app 1.0.0\n".into() };
        app.releases.push(Release { tag: "v1.0.0".into(), assets: vec![asset] });
        add_pulls(app);
        add_issues(app);

        let secret = world.add_repo("octo/secret");
        secret.private_to = Some(vec!["mona".into()]);
        secret.add_pull("Rotate the signing keys", "rotate-keys", |pull| pull.head.checks = checks(Success));
        secret.add_issue("Plan the launch");
        world
    }
}

fn checks(test: Outcome) -> Vec<Check> {
    let test = Check { required: true, ..Check::run("test", test) };
    vec![Check::run("lint", Success), test, Check::status("deploy/preview", Success)]
}

fn add_pulls(repo: &mut Repo) {
    let mut add = |title: &str, branch, test, shape: fn(&mut Pull)| {
        let size = title.len() as u64;
        let item = repo.add_pull(title, branch, |pull| {
            (pull.additions, pull.deletions) = (size * 37 % 400 + 3, size * 11 % 90);
            (pull.review_required, pull.head.checks) = (true, checks(test));
            shape(pull);
        });
        dress(item);
    };
    add("Retry uploads that time out", "retry-uploads", Success, |pull| pull.review("hubot", Approved));
    add("Page through search results", "search-paging", Failure, |pull| {
        pull.review("ada", ChangesRequested);
        pull.threads = vec![
            Thread { line: 42, ..Thread::new("ada", "This drops the last page when it is exactly full.") },
            Thread { line: 87, ..Thread::new("ada", "Can the cursor be empty here?") },
            Thread { resolved: true, ..Thread::new("linus", "Typo in the doc comment.") },
        ];
    });
    add("Cache avatars on disk", "avatar-cache", Running, |_| ());
    add("Try a streaming parser for imports", "streaming-import", Success, |pull| pull.draft = true);
    add("Rename the settings module", "rename-settings", Success, |pull| {
        pull.mergeable = Mergeable::Conflicting;
        pull.review("linus", Approved);
    });
    add("Fix the install steps for Windows", "patch-1", Success, |pull| pull.fork_owner = Some("hubot".into()));
    add("Update the TLS library", "update-tls", Success, |pull| pull.mergeable = Mergeable::Unknown);
    add("Add a dark theme", "dark-theme", Success, |pull| pull.review("mona", Approved));
    if let Some(merged) = repo.item_mut(8) {
        merged.state = State::Merged;
    }
}

fn add_issues(repo: &mut Repo) {
    let issues = [
        ("Export fails for files over 2 GB", "bug", Some("mona"), State::Open),
        ("Support sign-in with passkeys", "enhancement", None, State::Open),
        ("Search ignores accented letters", "bug", Some("ada"), State::Open),
        ("Document the backup procedure", "documentation", None, State::Open),
        ("Show progress during long imports", "enhancement", Some("hubot"), State::Open),
        ("Crash on an empty config file", "bug", Some("linus"), State::Closed),
    ];
    for (title, label, assignee, state) in issues {
        let item = repo.add_issue(title);
        dress(item);
        item.state = state;
        item.labels.push(label.into());
        item.assignees.extend(assignee.map(String::from));
        if let Some(assignee) = assignee {
            item.comment(assignee, "I can take this one.");
        }
    }
}

/// Gives an item an author, a description and a past.
fn dress(item: &mut Item) {
    let age = 15 - item.number as i64;
    item.author = AUTHORS.into_iter().cycle().nth(item.number as usize - 1).unwrap_or_default().into();
    item.body = format!("{}. This came up while preparing the next release.", item.title);
    item.created_at -= TimeDelta::hours(7 * age);
    item.updated_at -= TimeDelta::minutes(23 * age);
}
