//! Output for people. Providers and callers write much of what is shown, so all of it passes through [`plain`].

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Local, Utc};
use comfy_table::{Table, presets};
use serde::Serialize;

/// What each message on standard error starts with.
pub(crate) const NOTE_PREFIX: &str = "forgegate: ";

/// Standard output is closed or full.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
pub(crate) struct Unwritable(pub(crate) io::Error);

/// Whether `c` can move the cursor, start an escape sequence or reorder the line.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with nothing that a terminal would obey.
pub(crate) fn plain(text: &str) -> String {
    text.replace(is_unsafe, " ")
}

/// Writes a line to standard output. Unlike `println!`, it returns a closed pipe as an error.
pub(crate) fn print(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(&line.to_string())).map_err(Unwritable)?)
}

/// Writes a message, which may have several lines, to standard error.
pub(crate) fn note(message: impl Display) {
    let lines: Vec<String> = message.to_string().lines().map(plain).collect();
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{NOTE_PREFIX}{}", lines.join("\n"));
}

/// Writes `value` as one line of JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut line = String::new();
    // JSON requires escapes only below U+0020. The others can stand only inside strings, where an escape is the same.
    for c in serde_json::to_string(value)?.chars() {
        if is_unsafe(c) { line.push_str(&format!("\\u{:04x}", u32::from(c))) } else { line.push(c) }
    }
    print(line)
}

pub(crate) fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt().lines().try_for_each(print)
}

/// `text`, cut to `longest` characters.
pub(crate) fn shortened(text: &str, longest: usize) -> String {
    if text.chars().count() <= longest {
        return text.to_owned();
    }
    text.chars().take(longest.saturating_sub(1)).chain(['…']).collect()
}

/// A length of time, such as `2m 5s`.
pub(crate) fn span(duration: Duration) -> String {
    humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string()
}

/// A coming moment, such as `16:35:00 (in 17m 2s)`.
pub(crate) fn moment(time: DateTime<Utc>) -> String {
    let clock = time.with_timezone(&Local).format("%H:%M:%S");
    match (time - Utc::now()).to_std() {
        Ok(left) => format!("{clock} (in {})", span(left)),
        Err(_) => clock.to_string(),
    }
}

/// A moment in the past, such as `03-01 16:35:00`.
pub(crate) fn date_and_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%m-%d %H:%M:%S").to_string()
}

/// The name that an enum has in JSON, in words.
pub(crate) fn words(value: impl Serialize) -> String {
    serde_json::to_value(value).unwrap_or_default().as_str().unwrap_or_default().replace('_', " ")
}

/// `value`, or a dash for none.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A cost, to two decimals where it has any. A batch's cost is split among its members.
pub(crate) fn amount(cost: f64) -> String {
    ((cost * 100.0).round() / 100.0).to_string()
}
