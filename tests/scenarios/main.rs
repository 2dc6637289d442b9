//! What a farm does over time. Its coordinator runs in memory and on virtual time, and the agents
//! are played, so these tests need nothing installed.

mod budgets;
mod clocks;
mod collecting;
mod deleting;
mod filling;
mod idling;
mod listing;
mod lost_replies;
mod reconciling;
mod refitting;
mod retrying;
mod schedules;
mod searching;
mod starting;
mod submitting;
mod support;
mod together;
mod tuning;
mod twins;
