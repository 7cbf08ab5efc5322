//! `deploy history`: a tag's revisions.

use super::context::Context;
use super::environment::looking::{Finding, print_each};
use super::flags::Inspection;
use crate::problem::Result;
use crate::report::releases;
use crate::run::Session;

/// List the revisions of a tag
#[derive(clap::Args)]
#[command(after_help = "Example:\n  deploy history --gc-tag web -o json")]
pub struct Args {
    #[command(flatten)]
    pub inspection: Inspection,
}

pub async fn run(Args { inspection }: Args, context: &Context) -> Result<()> {
    let look = async |session: &Session| {
        if inspection.environment.env.is_none() {
            session.warn_of_unknown_tag().await;
        }
        let history = session.history()?;
        Ok(Finding {
            json: releases::history_json(history),
            text: releases::history_text(history),
            line: None,
            faults: Vec::new(),
        })
    };
    print_each(&inspection, false, look, context).await
}
