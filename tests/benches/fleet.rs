//! Prints the fleet table of `docs/benchmarks.md`. Arguments choose other fleet sizes, and routes by name.

use std::time::Duration;

use forgegate_tests::fleet::{self, Route, Spread};

const LENGTH: Duration = Duration::from_secs(2 * 3600);
const ROUTES: [(Route, &str); 5] = [
    (Route::Direct, "direct"),
    (Route::PlainCache, "plain cache"),
    (Route::Forgegate, "Forgegate"),
    (Route::Webhooks, "Forgegate with webhooks"),
    (Route::Cluster, "three gateways"),
];

fn main() {
    let asked: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let is_named = |(_, name): &(Route, &str)| std::env::args().any(|argument| argument == *name);
    println!(
        "| Agents | Route | Points an hour | Fewest left | GitHub's refusals | Polls refused | Wait p50, p99 \
         | Change seen p50, p95 | Failed writes |\n|--:|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for agents in if asked.is_empty() { vec![20, 200, 1000] } else { asked } {
        for (route, name) in ROUTES.iter().filter(|route| is_named(route) || !ROUTES.iter().any(is_named)) {
            let run = fleet::run(*route, agents, LENGTH);
            let refused = 100.0 * run.refused_polls as f64 / run.polls as f64;
            println!(
                "| {agents} | {name} | {} | {} | {} | {} | {} | {} | {} of {} |",
                run.points_per_hour,
                run.least_remaining,
                run.upstream_refusals,
                if run.refused_polls == 0 { "0".to_owned() } else { format!("{refused:.2}%") },
                pair(&run.wait, 99),
                pair(&run.lag, 95),
                run.failed_writes,
                run.writes,
            );
        }
    }
}

fn pair(spread: &Spread, tail: usize) -> String {
    let text = |time: Duration| match time.as_secs_f64() {
        _ if time == Duration::MAX => "never".to_owned(),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds => format!("{:.0} min", seconds / 60.0),
    };
    format!("{}, {}", text(spread.percentile(50)), text(spread.percentile(tail)))
}
