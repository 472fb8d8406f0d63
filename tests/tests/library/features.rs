use std::fs;
use std::process::Command;

/// The crates that a build of `forgegate` with only `feature` compiles.
fn crates_with(feature: &str) -> Vec<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--package=forgegate", "--edges=no-dev", "--prefix=none", "--no-default-features"]);
    // An app resolves features for itself, not for this workspace.
    let output = tree.args(["--features", feature]).env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| Some(line.split_once(' ')?.0.into())).collect()
}

#[test]
fn each_providers_feature_pulls_in_that_provider_alone() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../providers")).unwrap();
    let providers: Vec<_> = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect();
    assert!(providers.len() > 1);
    for feature in &providers {
        let crates = crates_with(feature);
        let built: Vec<_> = providers.iter().filter(|name| crates.contains(&format!("forgegate-{name}"))).collect();
        assert_eq!(built, [feature]);
        assert!(!crates.iter().any(|name| name == "mockall" || name == "forgegate-testkit"), "{feature}");
    }
}
