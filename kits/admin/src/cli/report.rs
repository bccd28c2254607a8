//! What a command has to say, printed as tables or as JSON.

use std::{
    io::{ErrorKind::BrokenPipe, Write},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use comfy_table::{Table, presets::NOTHING};
use onetime::Error;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// Named values, in the order in which they are shown.
#[derive(Default)]
pub struct Record(Vec<(&'static str, Field)>);

#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    Plain(Value),
    Table(Vec<Record>),
}

impl Record {
    pub fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.0.push((name, Field::Plain(json!(value))));
        self
    }

    pub fn time(self, name: &'static str, time: impl Into<Option<SystemTime>>) -> Self {
        // RFC 3339 ends with the year 9999, and a retention need not.
        let last = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
        self.with(
            name,
            time.into().map(|time| humantime::format_rfc3339_seconds(time.min(last)).to_string()),
        )
    }

    pub fn table(mut self, name: &'static str, rows: impl IntoIterator<Item = Self>) -> Self {
        self.0.push((name, Field::Table(rows.into_iter().collect())));
        self
    }

    pub fn payload(self, bytes: Option<Vec<u8>>) -> Self {
        match bytes.map(String::from_utf8).transpose() {
            Ok(text) => self.with("payload", text),
            Err(binary) => self.with("payload_base64", BASE64_STANDARD.encode(binary.as_bytes())),
        }
    }

    /// Says whether anything was changed, and what that puts at risk.
    pub fn change(self, dry_run: bool, warning: &str) -> Self {
        self.with("dry_run", dry_run).with("warning", warning)
    }

    fn cells(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().filter_map(|(name, field)| match field {
            Field::Plain(Value::Null) => Some((*name, "-".to_owned())),
            Field::Plain(Value::String(text)) => Some((*name, printable(text))),
            Field::Plain(other) => Some((*name, other.to_string())),
            Field::Table(_) => None,
        })
    }

    fn to_text(&self) -> String {
        let width = self.cells().map(|(name, _)| name.len()).max().unwrap_or(0);
        let lines: Vec<_> =
            self.cells().map(|(name, text)| format!("{name:width$}  {text}")).collect();
        let tables = self.0.iter().filter_map(|(name, field)| match field {
            Field::Table(rows) => Some(table_text(name, rows)),
            Field::Plain(_) => None,
        });
        let parts: Vec<_> =
            [lines.join("\n")].into_iter().chain(tables).filter(|part| !part.is_empty()).collect();
        parts.join("\n\n")
    }
}

fn table_text(name: &str, rows: &[Record]) -> String {
    let Some(first) = rows.first() else { return format!("no {name}") };
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(first.cells().map(|(name, _)| name.to_uppercase()));
    table.add_rows(rows.iter().map(|row| row.cells().map(|(_, text)| text)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name, field)))
    }
}

pub enum Report {
    Done(Record),
    Unhealthy(Record),
    AlwaysJson(Record),
    Lines(Vec<String>),
}

impl Report {
    /// Returns whether all is well.
    pub fn print(&self, json: bool) -> Result<bool, Error> {
        let text = match self {
            Self::Done(record) | Self::Unhealthy(record) if !json => record.to_text(),
            Self::Done(record) | Self::Unhealthy(record) | Self::AlwaysJson(record) => {
                let text = serde_json::to_string_pretty(record).map_err(Error::other)?;
                text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
            }
            Self::Lines(lines) => lines.join("\n"),
        };
        match writeln!(std::io::stdout(), "{text}") {
            Err(error) if error.kind() != BrokenPipe => Err(Error::other(error)),
            _ => Ok(!matches!(self, Self::Unhealthy(_))),
        }
    }
}

/// Escapes what a terminal would obey or reorder. The escapes are JSON's, so JSON stays valid.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}
