//! Jira, through the engine, against its simulator and its recorded replies.

mod conformance;
