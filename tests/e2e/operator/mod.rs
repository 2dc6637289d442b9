//! Installing a farm, and seeing what it does.

mod deploy;
mod docs;
mod monitoring;
mod web;
