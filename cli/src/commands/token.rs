//! `trtfarm token`.

use trtfarm_core::Result;
use trtfarm_core::api::NewToken;
use trtfarm_core::token::{Token, TokenRecord};

use crate::args;
use crate::context::Context;
use crate::ui::{report, table};

pub async fn run(context: &Context<'_>, action: args::Token) -> Result<()> {
    let (client, ui) = (context.farm().await?, context.ui);
    match action {
        args::Token::Create { role, label } => {
            let issued = client.create_token(&NewToken { role, label }).await?;
            if context.is_local() {
                let store = context.home.join("store");
                ui.say(&format!(
                    "This token is for a farm whose store is {}. For another, set TRTFARM_URL.",
                    store.display()
                ));
            }
            ui.result(&issued, || format!("{}\n", issued.token));
        }
        args::Token::List => {
            let tokens = client.tokens().await?;
            let row = |token: &TokenRecord| {
                [
                    token.id.clone(),
                    token.role.to_string(),
                    report::ago(token.created),
                    report::or_dash(token.label.as_ref()),
                ]
            };
            ui.result(&tokens, || {
                table(["ID", "ROLE", "CREATED", "LABEL"], tokens.tokens.iter().map(row))
            });
        }
        args::Token::Revoke { id } => {
            // A secret must not end up in a URL, where proxies log it.
            let id = if id.contains('_') { id.parse::<Token>()?.digest().short() } else { id };
            let token = client.revoke_token(id.trim()).await?;
            ui.result(&token, || format!("the {} token {} is revoked\n", token.role, token.id));
        }
    }
    Ok(())
}
