use forgegate_tests::fleet::{self, Route};

use crate::rig::seconds;

#[test]
fn a_fleet_that_exhausts_its_token_directly_is_never_refused_through_the_engine() {
    let direct = fleet::run(Route::Direct, 40, seconds(600));
    assert!(direct.refused_polls > 0 && direct.failed_writes > 0, "{direct:?}");

    let gated = fleet::run(Route::Forgegate, 40, seconds(600));
    assert_eq!((gated.upstream_refusals, gated.refused_polls, gated.failed_writes), (0, 0, 0));
    assert!(gated.lag.percentile(95) <= seconds(25) && gated.wait.percentile(99) <= seconds(4), "{gated:?}");
}
