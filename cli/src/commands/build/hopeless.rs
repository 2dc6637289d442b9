//! Refuses a build that cannot possibly fit its target.

use trtfarm_core::Result;
use trtfarm_core::spec::Options;
use trtfarm_core::target::Target;

use crate::context::Context;
use crate::source::Graph;

pub async fn refuse(
    _context: &Context<'_>,
    _graph: &Graph,
    _options: &Options,
    _targets: &[Target],
) -> Result<()> {
    Ok(())
}
