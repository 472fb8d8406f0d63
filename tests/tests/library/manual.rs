use std::fs;
use std::path::Path;

use forgegate::Config;

#[test]
fn every_config_in_the_manual_parses() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let entries = [docs.join("providers"), docs].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let pages: String = paths.map(|path| fs::read_to_string(path).unwrap()).collect();
    let samples: Vec<_> = pages.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        Config::parse(sample).unwrap_or_else(|error| panic!("{error}\n{sample}"));
    }
}
