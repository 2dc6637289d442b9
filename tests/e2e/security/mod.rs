//! Who gets in, and how far.

mod builders;
mod limits;
mod routes;
mod tls;
mod tokens;
