use forgegate::Config;

#[test]
fn every_config_in_the_manual_parses() {
    let page = include_str!("../../../docs/configuration.md");
    let samples: Vec<_> = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        Config::parse(sample).unwrap_or_else(|error| panic!("{error}\n{sample}"));
    }
}
